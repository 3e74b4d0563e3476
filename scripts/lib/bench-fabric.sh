# shellcheck shell=bash
# The parts of scripts/bench that run on a fabric. Source bench-parts.sh and fabric-runs.sh first.

QUEUE_KINDS=(CE 'tail drop')
# Full frames, at one and a half times what four links carry.
FLOOD_BYTES=4172
FLOOD_RATE=36000

links_up() {
	"$LAB_SCRIPT" up "$RDMA_LAB" --mtu 4200 --spines 4 --link 'leaf0-*' "${LINK[@]}"
}

# The flood begins before the span that is measured, and ends after it.
links_round() {
	{
		on_host "$RDMA_LAB" a "$BUILD_DIR/lab/flood" "$("$LAB_SCRIPT" address "$RDMA_LAB" b)" \
			512 $FLOOD_BYTES $((($1 + 1) * FLOOD_RATE)) $FLOOD_RATE &
		sleep 0.3
		"$LAB_SCRIPT" stats "$RDMA_LAB"
		sleep "$1"
		"$LAB_SCRIPT" stats "$RDMA_LAB"
		wait $!
	} | fabric_jq --slurp "uplink_rates
		| (min | share(\"flood, slowest link\"; $LINK_MBPS)),
		  (max | share(\"flood, fastest link\"; $LINK_MBPS))"
}

# writes_over NAME LAB SECONDS MBPS: the goodput from a to b, and its share of that line rate.
writes_over() {
	run_writes "$2" a b "$3" |
		fabric_jq ".gbps * 1000 | sample(\"$1\"; \"Mb/s\"), share(\"$1, share\"; $4)"
}

ecmp_up() {
	ecmp_fabric_up "$RDMA_LAB" "$@"
}

ecmp_round() {
	local queue slow
	slow=leaf0-spine$(($2 % 4))
	for queue in "${QUEUE_KINDS[@]}"; do
		set_queues "$RDMA_LAB" "$queue"
		writes_over "4 links, $queue" "$RDMA_LAB" "$1" $((4 * LINK_MBPS))
		"$LAB_SCRIPT" set "$RDMA_LAB" --link "$slow" --rate $((LINK_MBPS / 4))M
		writes_over "one slow link, $queue" "$RDMA_LAB" "$1" $((3 * LINK_MBPS + LINK_MBPS / 4))
		"$LAB_SCRIPT" set "$RDMA_LAB" --link "$slow" "${LINK[@]}"
	done
	start_iperf_server "$RDMA_LAB" b
	run_iperf "$RDMA_LAB" a "$("$LAB_SCRIPT" address "$RDMA_LAB" b)" "$1" cubic |
		fabric_jq ". * 1000 | sample(\"4 links, TCP cubic\"; \"Mb/s\"),
			share(\"4 links, TCP cubic, share of one\"; $LINK_MBPS)"
}

failover_up() {
	ecmp_fabric_up "$RDMA_LAB" "$@"
	planes_fabric_up "$SECOND_LAB" 4 "$@"
}

# silence NAME LAB LINKS SECONDS. Three links cannot carry 85% of four, so that share in the run's
# last fifth shows that traffic has returned.
silence() {
	run_failover "${@:2}" | fabric_jq "
		(if .failed then 1 else 0 end | sample(\"$1, failed runs\"; \"\")),
		(select(.failed | not) | . as {\$silent_at, \$judged_until}
		| (.longest_stall_ms | sample(\"$1, longest stall\"; \"ms\")),
		  (.blackholed | sample(\"$1, lost on it\"; \"packets\")),
		  (.bytes_since_up / 1e6 | sample(\"$1, on it once it is up\"; \"MB\")),
		  (time_to_regain(0.85 * 3 * $LINK_MBPS) * 1000 | sample(\"$1, back to 85% in\"; \"ms\")),
		  (.timeline
		  | (mean(\$silent_at; \$judged_until) | share(\"$1, share of the rest\"; 3 * $LINK_MBPS)),
		    (worst(\$silent_at; \$judged_until) | share(\"$1, its worst 100 ms\"; 3 * $LINK_MBPS)),
		    (mean(0.8 * $4; $4) | share(\"$1, share once it is up\"; 4 * $LINK_MBPS))))"
}

# The first round takes plane 0, over which the connection was made.
failover_round() {
	local queue victim=$((($2 - 1) % 4))
	for queue in "${QUEUE_KINDS[@]}"; do
		set_queues "$RDMA_LAB" "$queue"
		set_queues "$SECOND_LAB" "$queue"
		silence "silent link, $queue" "$RDMA_LAB" "leaf0-spine$victim" "$1"
		silence "silent plane, $queue" "$SECOND_LAB" "plane$victim" "$1"
	done
}

planes_up() {
	planes_fabric_up "$RDMA_LAB" 1 "$@"
	planes_fabric_up "$SECOND_LAB" 4 "$@"
}

planes_round() {
	writes_over "1 plane" "$RDMA_LAB" "$1" "$LINK_MBPS"
	writes_over "4 planes" "$SECOND_LAB" "$1" $((4 * LINK_MBPS))
}

incast_up() {
	incast_fabric_up "$RDMA_LAB" "$@"
}

# converge NAME SECONDS [PERF-OPTION...]
converge() {
	run_incast "$RDMA_LAB" "${@:2}" | fabric_jq "
		(.mbps | add | share(\"$1, share\"; $LINK_MBPS)),
		(.mbps | jain | sample(\"$1, Jain's index\"; \"\")),
		(.dropped | share(\"$1, dropped\"; 1)),
		(.resent | share(\"$1, resent\"; 1))"
}

incast_round() {
	local queue
	for queue in "${QUEUE_KINDS[@]}"; do
		set_queues "$RDMA_LAB" "$queue"
		converge "incast, $queue" "$1"
	done
	converge "incast, tail drop, cloud" "$1" --profile cloud
}

sharing_up() {
	"$LAB_SCRIPT" up "$RDMA_LAB" --mtu 4200 --hosts 3 --link c "${LINK[@]}" --ecn off
	serve_on "$RDMA_LAB" c a "$@"
}

# compete NAME SECONDS [PERF-OPTION...]
compete() {
	run_beside_tcp "$RDMA_LAB" "${@:2}" | fabric_jq "
		(.mroce | share(\"$1, mroce\"; $LINK_MBPS)), (.tcp | share(\"$1, TCP cubic\"; $LINK_MBPS))"
}

sharing_round() {
	compete "sharing, default" "$1"
	compete "sharing, share" "$1" --profile share
}
