# shellcheck shell=bash
# The options of scripts/lab. A shape goes into the variables of lab-network.sh and lab-fabric.sh.
# shellcheck disable=SC2034,SC2154 # which are read and set there

settings=()      # pairs of a name and a value, as the control programs take them
fabric_option='' # one that was given, and that only a fabric takes

misuse() {
	die "$1; see 'lab --help'"
}

# check_number OPTION VALUE MIN MAX
check_number() {
	if ! [[ $2 =~ ^(0|[1-9][0-9]{0,8})$ ]] || (($2 < $3 || $2 > $4)); then
		die "$1 takes a whole number from $3 to $4, not '$2'"
	fi
}

# add_fault OPTION VALUE
add_fault() {
	[[ $2 =~ ^0*(100(\.0*)?|[0-9]{1,2}(\.[0-9]*)?|\.[0-9]+)%?$ ]] ||
		die "$1 takes a percentage from 0 to 100, such as 5 or 0.1%, not '$2'"
	settings+=("${1#--}" "${2%\%}")
}

# add_amount OPTION VALUE si|iec MIN MAX WHAT-IT-TAKES
add_amount() {
	local amount min max
	[[ ! $2 =~ ^[0-9]{1,12}(\.[0-9]{1,3})?[KMG]?$ ]] ||
		{ read -r amount && read -r min && read -r max; } \
			< <(LC_ALL=C numfmt --from="$3" --format=%.0f "$2" "$4" "$5" 2>/dev/null) || true
	if [[ -z ${max-} ]] || ((amount < min || amount > max)); then
		die "$1 takes $6 from $4 to $5, not '$2'"
	fi
	settings+=("${1#--}" "$amount")
}

# add_link_setting OPTION VALUE
add_link_setting() {
	fabric_option=$1
	case $1=$2 in
	--link=) misuse "--link takes the name of a link or of a group" ;;
	--link=* | --rate=none | --ecn=auto | --ecn=off | --state=up | --state=down | --state=silent)
		settings+=("${1#--}" "$2")
		;;
	--state=*) die "--state takes up, down or silent, not '$2'" ;;
	--rate=*) add_amount "$@" si 1M 100G "none, or bits a second" ;;
	--queue=*) add_amount "$@" iec 2K 64M bytes ;;
	--ecn=*) add_amount "$@" iec 1 64M "auto, off, or bytes" ;;
	--reorder=*) add_fault "$@" ;;
	--reorder-us=*)
		check_number "$@" 100 1000000
		settings+=("${1#--}" "$2")
		;;
	esac
}

# set_shape OPTION VALUE
set_shape() {
	case $1 in
	--mtu) check_number "$@" 1280 16384 ;; # IPv6 needs 1280
	--queues) check_number "$@" 1 64 ;;
	--hosts) check_number "$@" 2 16 ;;
	--spines) check_number "$@" 0 16 ;;
	*) check_number "$@" 1 16 ;;
	esac
	[[ $1 == --mtu || $1 == --queues ]] || fabric=1
	printf -v "${1#--}" %s "$2"
}

check_shape() {
	((!bridged || routed + threaded == 0)) || misuse "--bridged excludes --routed and --threaded"
	((fabric)) || return 0
	((routed + threaded + bridged == 0)) ||
		misuse "a fabric cannot be --routed, --threaded or --bridged"
	((planes == 1 || ports == 1)) || misuse "--planes excludes --ports"
	((spines || leaves <= 1)) || misuse "several leaves need --spines to join them"
	((leaves <= hosts)) || misuse "--leaves cannot be more than the $hosts hosts"
	settle_fabric_shape
}

check_settings_fit() {
	((fabric)) || [[ -z $fabric_option ]] ||
		die "$fabric_option needs a fabric; make the lab with --hosts, --spines or --planes"
	[[ ${settings[*]: -2:1} != link ]] || misuse "--link goes before the settings that it is for"
}

# parse_options up|set OPTION...
parse_options() {
	local verb=$1
	shift
	while (($#)); do
		[[ $1 != --*=* ]] || set -- "${1%%=*}" "${1#*=}" "${@:2}"
		case $verb:$1 in
		up:--routed | up:--threaded | up:--bridged) printf -v "${1#--}" 1 ;;
		up:--mtu | up:--queues | up:--hosts | up:--leaves | up:--spines | up:--planes | up:--ports)
			set_shape "$1" "${2-}"
			shift
			;;
		"$verb":--loss | "$verb":--duplicate | "$verb":--corrupt | "$verb":--mark)
			add_fault "$1" "${2-}"
			shift
			;;
		"$verb":--link | "$verb":--rate | "$verb":--queue | "$verb":--ecn | "$verb":--state | \
			"$verb":--reorder | "$verb":--reorder-us)
			add_link_setting "$1" "${2-}"
			shift
			;;
		*) misuse "'$1' is not an option of '$verb'" ;;
		esac
		shift
	done
	[[ $verb == up ]] || return 0
	check_shape
	check_settings_fit
}
