# shellcheck shell=bash
# The transfers of scripts/soak: runs of mroce perf --verify, and what their ends mean.
# shellcheck disable=SC2034,SC2154 # the variables are shared with the soak's other parts

AT_ONCE=6
MOST_QPS=12
KINDS=({write,send,read,atomic}' --memory '{mapped,ordinary})
# All that mroce perf can say of data that is not as it was sent.
WRONG_BYTE='is wrong at byte|wrong length or place|atomics of QP|message .* returned|messages arrived, but|did not compare'
# A link that is down fails the calls that begin a transfer, but never one that is under way.
SET_UP_ERROR='cannot reach|no route to|only drained ports|no daemon answers'

# By PID: "LOG FROM TO DEADLINE EPOCHS FLAPS KIND".
declare -A TRANSFERS=() WAS_KILLED=()
transfer_count=0

# start_transfer FROM TO 4|6 SECONDS KIND [PERF-OPTION...]: sets STARTED_PID.
start_transfer() {
	local log=transfer-$((++transfer_count)) words
	read -ra words <<<"$5"
	words=("${words[0]}" "${ADDRESS[$2$3]}" "${words[@]:1}" --seconds "$4" "${@:6}")
	launch "$log" exec "$1" mroce perf "${words[@]}" --verify --json
	record "$log from $1 to $2, process $STARTED_PID: ${words[*]}"
	TRANSFERS[$STARTED_PID]="$log $1 $2 $((SECONDS + $4 + patience))"
	TRANSFERS[$STARTED_PID]+=" $((EPOCH[$1] + EPOCH[$2])) $((flap_edges / 2 * 2)) $5"
}

# start_transfers MOST-SECONDS: a host may also call itself.
start_transfers() {
	local kind from to version length size qps depth extra
	while ((${#TRANSFERS[@]} < AT_ONCE)); do
		kind=${KINDS[transfer_count % ${#KINDS[@]}]}
		pick traffic from "${HOSTS[@]}"
		pick traffic to "${HOSTS[@]}"
		pick traffic version 4 6
		pick traffic length 1 1 1 1 1 1 1 2 2 2 4 20
		pick traffic size 1 63 1000 4096 4097 20000 65536 100001 262144
		pick traffic qps 1 1 1 2 4 $MOST_QPS
		pick traffic depth 1 2 8
		pick traffic extra '' '' '' '--mtu 1024' '--flows 1' --starved-tag
		[[ $kind != atomic* ]] || size=8
		# shellcheck disable=SC2086 # several words, or none
		start_transfer "$from" "$to" "$version" $((length < $1 ? length : $1)) "$kind" \
			--size "$size" --qps "$qps" --depth "$depth" $extra
	done
}

# credit LOG FROM TO KIND
credit() {
	local report messages
	report=$(<"$LOGS/$1")
	[[ $report =~ \"verified\":\ *true && $report =~ \"messages\":\ *([1-9][0-9]*) ]] ||
		fail "wrong byte" "$1 was not verified: $report"
	messages=${BASH_REMATCH[1]}
	[[ $report =~ \"bytes\":\ *([0-9]+) ]] && count bytes "${BASH_REMATCH[1]}"
	[[ $report =~ \"retransmits\":\ *([0-9]+) ]] && count retransmits "${BASH_REMATCH[1]}"
	count messages "$messages"
	count verified
	count "$4"
	count "from $2"
	count "to $3"
}

# judge_transfer PID LOG FROM TO DEADLINE EPOCHS FLAPS KIND
judge_transfer() {
	collect "$1"
	check_logs "$LOGS/$2"
	if ((STATUS == 0)); then
		credit "$2" "$3" "$4" "$8"
	elif [[ -n ${WAS_KILLED[$1]-} ]] && ((STATUS == 137)); then
		count killed
	elif ((STATUS != 1)); then
		crashed "$2"
	elif ((EPOCH[$3] + EPOCH[$4] != $6)); then
		count "lost an end"
	elif ((flap_edges != $7)) && grep -qE "$SET_UP_ERROR" "$LOGS/$2"; then
		count "found a link down"
	else
		fail "unexplained error" "$2 from $3 to $4: $(<"$LOGS/$2")"
	fi
	record "$2 ended with status $STATUS: $(head -n 1 "$LOGS/$2")"
	rm "$LOGS/$2"
}

reap_transfers() {
	local pid log from to deadline epochs flaps kind
	for pid in "${!TRANSFERS[@]}"; do
		read -r log from to deadline epochs flaps kind <<<"${TRANSFERS[$pid]}"
		if ! is_running "$pid"; then
			judge_transfer "$pid" "$log" "$from" "$to" "$deadline" "$epochs" "$flaps" "$kind"
			unset "TRANSFERS[$pid]" "WAS_KILLED[$pid]"
		elif ((SECONDS > deadline)); then
			fail hang "$log from $from to $to is $patience s late"
		fi
	done
}

# go_round QPS: from each host to the next, with no fault to excuse an error.
go_round() {
	local i count=${#HOSTS[@]}
	for i in "${!HOSTS[@]}"; do
		start_transfer "${HOSTS[i]}" "${HOSTS[(i + 1) % count]}" 4 1 'send --memory ordinary' \
			--size 1K --qps "$1" --depth 1 --count 1
	done
	finish_transfers
}

# Tables grow to their greatest use and stay so. This takes them past all that the soak will need.
warm_up() {
	go_round $((AT_ONCE * (MOST_QPS + 1)))
	COUNT=()
}

check_coverage() {
	local name
	for name in "${KINDS[@]}" "${HOSTS[@]/#/from }" "${HOSTS[@]/#/to }"; do
		((${COUNT[$name]-0})) || fail "too little progress" "no transfer was verified: $name"
	done
}

summarise_traffic() {
	local operation
	printf 'verified: %d transfers, %d messages, %d MiB, with %d retransmissions\n' \
		"${COUNT[verified]-0}" "${COUNT[messages]-0}" $((${COUNT[bytes]-0} >> 20)) \
		"${COUNT[retransmits]-0}"
	for operation in write send read atomic; do
		printf '  %-8s %5d on kernel-mapped memory, %5d on ordinary\n' "$operation" \
			"${COUNT[$operation --memory mapped]-0}" "${COUNT[$operation --memory ordinary]-0}"
	done
	printf 'cut short: %d were killed, %d lost a daemon or a server, %d began on a link that was down\n' \
		"${COUNT[killed]-0}" "${COUNT[lost an end]-0}" "${COUNT[found a link down]-0}"
}
