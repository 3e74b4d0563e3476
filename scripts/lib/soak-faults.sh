# shellcheck shell=bash
# The faults that scripts/soak injects.
# shellcheck disable=SC2004,SC2034,SC2154 # the variables are shared with the soak's other parts

# In turn, so that a short run has them all. Whom each strikes, and when, is random.
FAULTS=(kill_daemon flap_link kill_client change_loss flap_link kill_server kill_client)
fault_count=0
next_fault_at=0
# Odd while a link is out. One is out at a time, and for far less than retry_timeout.
flap_edges=0
flap_ends_at=0

change_loss() {
	local loss reorder noise
	pick faults loss 0.1 1 1 2 5
	pick faults reorder 0 1 5
	pick faults noise 0 0.1 0.5
	record "loss $loss%, reordering $reorder%, duplication and corruption $noise%"
	lab set --loss "$loss" --reorder "$reorder" --duplicate "$noise" --corrupt "$noise"
}

flap_link() {
	local link state length
	pick faults link "${HOSTS[@]/%/.0}" "${HOSTS[@]/%/.1}" leaf{0,1}-spine{0,1} plane{0,1}
	pick faults state down silent
	pick faults length 100 300 700 1500
	end_flap
	record "link $link is $state for $length ms"
	flap_edges=$((flap_edges + 1))
	lab set --link "$link" --state "$state"
	now_ms
	flap_ends_at=$((NOW + length))
	count flaps
}

end_flap() {
	((flap_edges % 2)) || return 0
	lab set --state up
	record "every link is up"
	flap_edges=$((flap_edges + 1))
}

kill_client() {
	local pid
	pick faults pid "${!TRANSFERS[@]}"
	record "SIGKILL to the client $pid"
	WAS_KILLED[$pid]=1
	signal_and_await "$pid" KILL
}

kill_server() {
	local host
	pick faults host "${HOSTS[@]}"
	record "SIGKILL to the server of $host"
	EPOCH[$host]=$((EPOCH[$host] + 1))
	server_restart "$host"
	count "servers killed"
}

kill_daemon() {
	local host signal
	pick faults host "${MORTALS[@]}"
	pick faults signal KILL KILL KILL TERM
	record "SIG$signal to the daemon of $host"
	EPOCH[$host]=$((EPOCH[$host] + 1))
	daemon_stop "$host" "$signal"
	daemon_start "$host"
	daemon_await "$host"
	count "daemons $signal"
}

inject_fault() {
	local fault=${FAULTS[fault_count % ${#FAULTS[@]}]} pause
	((NOW < flap_ends_at)) || end_flap
	((NOW >= next_fault_at)) || return 0
	# A restart holds this shell up, and could make a flap outlast the QPs' patience.
	[[ $fault != kill_[ds]* ]] || end_flap
	"$fault"
	fault_count=$((fault_count + 1))
	pick faults pause 100 300 1000 1500 2000
	now_ms
	next_fault_at=$((NOW + pause))
}

faults_begin() {
	change_loss
	now_ms
	next_fault_at=$((NOW + 500))
}

faults_end() {
	end_flap
	lab set --loss 0 --reorder 0 --duplicate 0 --corrupt 0
	lab stats >"$LOGS/links"
}

summarise_faults() {
	printf 'injected: %d daemons killed, %d stopped, %d servers killed, %d link flaps\n' \
		"${COUNT[daemons KILL]-0}" "${COUNT[daemons TERM]-0}" "${COUNT[servers killed]-0}" \
		"${COUNT[flaps]-0}"
	[[ ! -s $LOGS/links ]] || jq -r '[.links[] | .uplink, .downlink] as $ways
		| ["dropped", "blackholed", "reordered", "duplicated", "corrupted"]
		| map(. as $fate | "\($ways | map(.[$fate]) | add) \($fate)")
		| "  packets: " + join(", ")' "$LOGS/links"
}
