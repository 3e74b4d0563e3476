# shellcheck shell=bash
# The runs on a fabric that scripts/bench judges and scripts/plots draws. Each prints JSON for
# fabric.jq. Times are Unix microseconds. Source common.sh, hosts.sh and twins.sh first.

LINK_MBPS=200
LINK=(--rate "${LINK_MBPS}M" --queue 128K)
INCAST_SENDERS=(a b c d e f g h)
INCAST_RECEIVER=i
# For the clients to connect, before they all start.
LEAD_US=1000000

now_us() {
	echo "${EPOCHREALTIME//[!0-9]/}"
}

sleep_until() {
	local left=$(($1 - $(now_us)))
	((left <= 0)) || sleep "${left}e-6"
}

# fabric_jq [JQ-OPTION...] FILTER
fabric_jq() {
	jq -c -L "$PROJECT_ROOT/scripts/lib" "${@:1:$#-1}" "include \"fabric\"; ${*: -1}"
}

# serve_on LAB SERVER 'CLIENT...' [MROCED-OPTION...]
serve_on() {
	local host
	for host in "$2" $3; do
		start_daemon "$1" "$host" "${@:4}"
	done
	start_perf_server "$1" "$2"
}

# ecmp_fabric_up LAB [MROCED-OPTION...]: four paths from a to b, each with one link that has a rate.
ecmp_fabric_up() {
	"$LAB_SCRIPT" up "$1" --mtu 4200 --spines 4 --link 'leaf0-*' "${LINK[@]}"
	serve_on "$1" b a "${@:2}"
}

# planes_fabric_up LAB PLANES [MROCED-OPTION...]
planes_fabric_up() {
	"$LAB_SCRIPT" up "$1" --mtu 4200 --planes "$2" "${LINK[@]}"
	serve_on "$1" b a "${@:3}"
}

# incast_fabric_up LAB [MROCED-OPTION...]: every host's link has the same rate.
incast_fabric_up() {
	"$LAB_SCRIPT" up "$1" --mtu 4200 --hosts 9 "${LINK[@]}"
	serve_on "$1" "$INCAST_RECEIVER" "${INCAST_SENDERS[*]}" "${@:2}"
}

# set_queues LAB CE|'tail drop'
set_queues() {
	local ecn=off
	[[ $2 != CE ]] || ecn=auto
	"$LAB_SCRIPT" set "$1" --ecn "$ecn"
}

# run_writes LAB FROM TO SECONDS [PERF-OPTION...]
run_writes() {
	on_host "$1" "$2" timeout --foreground $(($4 + 2 * GRACE_SECONDS)) \
		mroce perf write "$("$LAB_SCRIPT" address "$1" "$3")" --size 64K --seconds "$4" --json "${@:5}"
}

# run_writes_at START LAB FROM TO SECONDS [PERF-OPTION...]: with a timeline.
run_writes_at() {
	run_writes "${@:2}" --start-at "$1us" --interval 10ms
}

# lab_gently ARGUMENT...: for use during a run, when a daemon must not wait for the CPU.
lab_gently() {
	nice -n 19 "$LAB_SCRIPT" "$@"
}

# run_failover LAB LINKS SECONDS: the links are silent from a fifth of the run until half of it.
# Nothing is started in between.
run_failover() {
	local start=$(($(now_us) + LEAD_US))
	local ending=$((start + $3 * 500000))
	{
		"$LAB_SCRIPT" stats "$1"
		run_writes_at "$start" "$1" a b "$3" &
		sleep_until $((start + $3 * 200000))
		lab_gently set "$1" --link "$2" --state silent
		sleep_until $ending
		lab_gently stats "$1"
		lab_gently set "$1" --link "$2" --state up
		wait $! || true
		"$LAB_SCRIPT" stats "$1"
	} | fabric_jq --slurp "failover($3; $ending / 1e6)"
}

# run_incast LAB SECONDS [PERF-OPTION...]: the counts are those of the time in which all senders
# post, without the tail in which they empty their queues.
run_incast() {
	local start=$(($(now_us) + 2 * LEAD_US)) host before after folder client clients=()
	folder=$(dirname "$(host_socket "$1" a)")
	before=$("$LAB_SCRIPT" stats "$1")
	for host in "${INCAST_SENDERS[@]}"; do
		run_writes_at "$start" "$1" "$host" "$INCAST_RECEIVER" "${@:2}" >"$folder/$host.json" &
		clients+=($!)
	done
	sleep_until $((start + $2 * 1000000))
	after=$("$LAB_SCRIPT" stats "$1")
	for client in "${clients[@]}"; do
		wait "$client" || die "a sender of the incast failed"
	done
	fabric_jq --slurp --argjson before "$before" --argjson after "$after" \
		"incast($start / 1e6; $2; \"$INCAST_RECEIVER.0\"; \$before; \$after)" < <(cat "$folder"/?.json)
}

# tcp_delivered_at TIME LAB HOST: the bytes that the host's iperf3 has received, and exactly when.
tcp_delivered_at() {
	sleep_until "$1"
	on_host "$2" "$3" sh -c "ss -Htin 'sport = $IPERF_PORT' && date +%s.%N" | jq -cRs '{
		bytes: ([scan("bytes_received:([0-9]+)")[] | tonumber] | max // 0),
		time: (split("\n")[-2] | tonumber)}'
}

# run_beside_tcp LAB SECONDS [PERF-OPTION...]: mroce from a and TCP cubic from b, both to c. TCP has
# the link to itself for a second first, and both go on for a second after the span that is measured.
run_beside_tcp() {
	local start address client counter
	address=$("$LAB_SCRIPT" address "$1" c)
	start=$(($(now_us) + LEAD_US + 1000000))
	{
		run_writes_at "$start" "$1" a c $(($2 + 1)) "${@:3}" &
		client=$!
		{
			tcp_delivered_at "$start" "$1" c
			tcp_delivered_at $((start + $2 * 1000000)) "$1" c
		} &
		counter=$!
		start_iperf_server "$1" c
		sleep_until $((start - 1000000))
		run_iperf "$1" b "$address" $(($2 + 2)) cubic >/dev/null
		wait "$counter"
		wait "$client"
	} | fabric_jq --slurp beside_tcp
}
