# shellcheck shell=bash
# Completion for mroce, mroced and mroce-conform-agent. Commands, options, settings and profiles are
# read from each program's --help, so only the values of options are listed here.
# shellcheck disable=SC2154 # bash-completion's _init_completion sets cur, prev, words and cword

# _mroce_offer WORD...
_mroce_offer() {
	mapfile -t COMPREPLY < <(compgen -W "$*" -- "$cur")
}

# _mroce_listed HEADING: the first words of the lines under that heading of the help.
_mroce_listed() {
	sed -n "/^$1/,/^\$/s/^  \\([a-z][a-z0-9_-]*\\) .*/\\1/p" <<<"$help"
}

# Those that start a line of the help, or stand in its usage.
_mroce_options() {
	sed -nE '/^Usage:/,/^$/p; s/^  ((-[^ ]+,? ?)+).*/\1/p' <<<"$help" | grep -oE -- '--[a-z][a-z0-9-]*'
	echo --help --version
}

# Fails if the word before the cursor is not an option that takes a value.
_mroce_value() {
	case "$command $prev" in
	*\ --iface | 'mroce capture -i') _available_interfaces ;;
	*\ --wiring) _mroce_offer auto planes full ;;
	*\ --datapath) _mroce_offer auto xdp udp ;;
	*\ --xdp-mode) _mroce_offer auto native generic ;;
	*\ --af-xdp-mode) _mroce_offer auto zero-copy copy ;;
	*\ --transmit) _mroce_offer auto af_xdp udp ;;
	*\ --memory) _mroce_offer mapped ordinary ;;
	*\ --mtu) _mroce_offer 1024 2048 4096 8192 ;;
	*\ --sort) _mroce_offer rate window rtt marks resent age ;;
	*\ --level) _mroce_offer MUST should may ;;
	*\ --socket-group) mapfile -t COMPREPLY < <(compgen -g -- "$cur") ;;
	*\ --user) mapfile -t COMPREPLY < <(compgen -u -- "$cur") ;;
	*\ --config | *\ --check | *\ --socket | *\ --file | *\ --junit | *\ -w | *\ --write) _filedir ;;
	*\ --pcaps) _filedir -d ;;
	*\ --profile) _mroce_offer "$(help=$(mroced --help 2>/dev/null) _mroce_listed Profiles)" ;;
	'mroced --set')
		_mroce_offer "$(_mroce_listed Settings | sed 's/$/=/')"
		compopt -o nospace 2>/dev/null || true
		;;
	*) [[ $prev == -* ]] && grep -qE -- "[ []$prev(, --[a-z-]+)? [A-Z]" <<<"$help" ;;
	esac
}

_mroce_subcommands() {
	case $command in
	mroce | 'mroce conform') sed -n 's/^  \([a-z]\+\) .*/\1/p' <<<"$help" ;;
	'mroce perf') echo serve write send read atomic ;;
	'mroce port') echo list drain enable ;;
	esac
}

_mroce_operand() {
	case $command in
	'mroce port drain' | 'mroce port enable' | 'mroce doctor') _available_interfaces ;;
	'mroce conform capture') _filedir ;;
	'mroce perf serve') ;;
	'mroce ping' | 'mroce perf '* | 'mroce conform run') _known_hosts_real -- "$cur" ;;
	*) _mroce_offer "$(_mroce_subcommands)" ;;
	esac
}

# Hands the rest of the line to the completion of the program that `mroce run` starts.
_mroce_program() {
	local i
	for ((i = 2; i <= COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[i - 1]} == -- ]] ||
			[[ ${COMP_WORDS[i]} != -* && ${COMP_WORDS[i - 1]} != --profile ]]; then
			_command_offset "$i"
			return 0
		fi
	done
	return 1
}

_mroce() {
	# shellcheck disable=SC2034 # for _init_completion
	local cur prev words cword split command=${1##*/} program=$1 help i
	_init_completion -s || return
	__expand_tilde_by_ref program
	help=$("$program" --help 2>/dev/null)
	for ((i = 1; i < cword; i++)); do
		_mroce_subcommands | grep -qwF -- "${words[i]}" || break
		command+=" ${words[i]}"
		help=$("$program" "${words[@]:1:i}" --help 2>/dev/null)
	done

	if [[ $command == 'mroce run' ]] && _mroce_program || _mroce_value; then
		return 0
	elif [[ $cur == -* || $command != mroce\ * && $command != mroce ]]; then
		_mroce_offer "$(_mroce_options)"
	else
		_mroce_operand
	fi
}

complete -F _mroce mroce mroced mroce-conform-agent
