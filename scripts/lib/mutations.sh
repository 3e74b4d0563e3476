# shellcheck shell=bash
# Reading and applying the mutations that tests/conform/mutations/README describes. Source
# common.sh first.

MUTATIONS=()
# Indexed by NAME.KEY.
declare -gA MUTATION=()

# check_mutation NAME
check_mutation() {
	local key
	for key in case file old new; do
		[[ -v MUTATION[$1.$key] ]] || die "${MUTATION[$1.place]}: $1 has no '$key:'"
	done
	[[ ${MUTATION[$1.old]} != "${MUTATION[$1.new]}" ]] ||
		die "${MUTATION[$1.place]}: $1 changes nothing"
	[[ ${MUTATION[$1.file]} =~ ^(bpf|include|user)/ && ${MUTATION[$1.file]} != *..* &&
		${MUTATION[$1.file]} != user/conform/* ]] ||
		die "${MUTATION[$1.place]}: $1 must change a file of mroce, and not of the kit"
}

# read_mutation_file FILE
read_mutation_file() {
	local key value name='' number=0
	while read -r key value || [[ -n $key ]]; do
		number=$((number + 1))
		case $key in
		'' | '#'*) ;;
		name:)
			name=$value
			[[ $name =~ ^[a-z0-9][a-z0-9_-]*$ ]] ||
				die "$1:$number: a name is made of small letters, digits, - and _"
			[[ ! -v MUTATION[$name.place] ]] ||
				die "$1:$number: $name is already at ${MUTATION[$name.place]}"
			MUTATIONS+=("$name")
			MUTATION[$name.place]=$1:$number
			;;
		case: | file: | after: | old: | new:)
			[[ -n $name && ! -v MUTATION[$name.${key%:}] ]] ||
				die "$1:$number: '$key' needs a 'name:' of its own before it"
			MUTATION[$name.${key%:}]=$value
			;;
		*) die "$1:$number: '$key' is none of name: case: file: after: old: new:" ;;
		esac
	done <"$1"
}

# read_mutations FOLDER
read_mutations() {
	local file name
	for file in "$1"/*; do
		[[ ! -f $file || $file == */README ]] || read_mutation_file "$file"
	done
	((${#MUTATIONS[@]})) || die "there are no mutations in $1"
	for name in "${MUTATIONS[@]}"; do
		check_mutation "$name"
	done
}

# print_mutated NAME TREE: its file, with the bug. Fails, saying why, unless there is one such line.
print_mutated() {
	# awk -v would expand backslashes.
	AFTER=${MUTATION[$1.after]-} OLD=${MUTATION[$1.old]} NEW=${MUTATION[$1.new]} \
		WHO="${MUTATION[$1.place]}: $1" awk -f "$PROJECT_ROOT/scripts/lib/mutate.awk" \
		"$2/${MUTATION[$1.file]}"
}
