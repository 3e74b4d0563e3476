#!/usr/bin/env bats
# The stand-in for libibverbs, by the tests in verbs/.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

FABRIC=(--spines 4 --loss 2 --reorder 5)

# verbs_pass LAB-KIND PATTERN [MROCE-RUN-OPTION...]: as nobody, unless they change the lab.
verbs_pass() {
	local user=("${AS_NOBODY[@]}") status=0 output
	[[ $1 == plain || $1 == lossy ]] || user=(env LAB_SET="$LAB_SCRIPT set $LAB")
	[[ -n $PUBLIC ]] || publish_build
	output=$(PATIENCE=180 on a "${user[@]}" CMOCKA_MESSAGE_OUTPUT=TAP LAB_KIND="$1" \
		CLIENT_SOCKET="$(host_socket "$LAB" a)" CLIENT_ADDRESS="$(lab address a)" \
		SERVER_SOCKET="$(host_socket "$LAB" b)" SERVER_ADDRESS="$(lab address b)" \
		"$PUBLIC/bin/mroce" run "${@:3}" -- "$PUBLIC/e2e/verbs" "$2" 2>&1) || status=$?
	grep -v '^ok ' <<<"$output"
	((status == 0))
	matches "$output" '*ok 1 *'
}

# daemons_up xdp|udp
daemons_up() {
	daemon_up_with a "$1"
	daemon_up_with b "$1"
}

# exported LIBRARY: its symbols, each with its default version.
exported() {
	nm --dynamic --defined-only "$1" | awk '$3 ~ /@@/ && $3 !~ /MROCE/ { print $3 }' | sort
}

@test "verbs: the stand-ins export what the system's libraries do, under the same versions" {
	for name in libibverbs librdmacm; do
		theirs=$(exported "$(cc -print-file-name=$name.so)")
		matches "$theirs" '*_create_qp@@*'
		diff <(echo "$theirs") <(exported "$BUILD_DIR/lib/mroce/verbs/$name.so" | grep -v ibv_register_driver)
	done
}

@test "verbs: keeps its promises, also with --remap and --ordered" {
	lab up
	daemons_up xdp
	verbs_pass plain '*'
	verbs_pass plain '*' --remap --ordered
}

@test "verbs: is the same on the UDP datapath" {
	lab up
	daemons_up udp
	verbs_pass plain '*'
}

@test "verbs: RC's order holds under loss and reordering, and DRIVER's is relaxed" {
	lab up "${FABRIC[@]}"
	daemons_up xdp
	verbs_pass lossy '*'
	holds "$(lab stats)" '[.links[].downlink] | (map(.dropped) | add > 100) and (map(.reordered) | add > 100)'
}

@test "verbs: with --ordered, last bytes and flags can be polled under loss and reordering" {
	lab up "${FABRIC[@]}"
	daemons_up xdp
	verbs_pass lossy 'order__*' --ordered
}

@test "verbs: has an MTU of 8192, and keeps LIDs to its subnet" {
	lab up --mtu 9000
	daemons_up xdp
	verbs_pass equipped '*'
}

@test "verbs: takes several pairs of GIDs, and reports its ports" {
	lab up --ports 3
	daemon_up a --set flow_batch_time=0
	daemon_up b
	verbs_pass planes '*'
}

@test "verbs: a program learns that the daemon has gone, and that there is none" {
	lab up
	daemon_up a
	publish_build
	prepare_mroce_run
	start_job watcher a "${MROCE_RUN[@]}" stdbuf -oL ibv_asyncwatch
	eventually grep -q 'async event FD' "$BATS_TEST_TMPDIR/watcher.out"
	daemon_kill a
	eventually grep -q IBV_EVENT_DEVICE_FATAL "$BATS_TEST_TMPDIR/watcher.out"
	# Without its last two words, since mroce run would refuse to start it.
	run --separate-stderr on a "${MROCE_RUN[@]::${#MROCE_RUN[@]}-2}" \
		env LD_LIBRARY_PATH="$PUBLIC/lib/mroce/verbs" ibv_devices
	[[ $output != *mroce0* ]]
	# shellcheck disable=SC2154 # run sets it
	is_one_line "$stderr" 'no daemon at'
}
