# shellcheck shell=bash
# A process name with everything in it that an output must not pass on.
# shellcheck disable=SC2034 # the variables are for the tests

WILD_NAME=$'a\e[2J\n"\'\\\xff\xe2\x80\x8f'
TAMED_NAME='a\x1b[2J\x0a\x22\x27\x5c\xff\xe2\x80\x8f'

# start_wild_stream NAME [PERF-OPTION...]: as start_stream, from a to b, under that name.
start_wild_stream() {
	# shellcheck disable=SC2016 # the inner shell expands them
	start_job "$1" a bash -c 'exec -a "$0" mroce "$@"' "$WILD_NAME" perf write "$B4" "${@:2}" \
		--seconds $((2 * PATIENCE)) --verify --json
	eventually reports a "any(.qps[]; .pid == ${JOB[$1]} and .packets_sent > 0)"
}

# shows_tamed TEXT [NAME]: it has the name, and nothing but printable ASCII.
shows_tamed() {
	echo "$1"
	grep -qF -- "${2:-$TAMED_NAME}" <<<"$1" && ! LC_ALL=C grep -qa '[^ -~]' <<<"$1"
}
