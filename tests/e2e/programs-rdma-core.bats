#!/usr/bin/env bats
# The example programs of rdma-core and libfabric.

# shellcheck source=lib/programs.sh
. "$BATS_TEST_DIRNAME/lib/programs.sh"

ROUNDS=64
SIZE=16384
BYTES=$((ROUNDS * SIZE))

# pingpong rc|srq [OPTION...]: by the last round, each other QP may have begun one more.
pingpong() {
	local -A qps=([rc]=1 [srq]=16)
	pair "ibv_$1_pingpong" "ibv_$1_pingpong $B4" --iters $ROUNDS --size $SIZE "${@:2}"
	both_said "$((2 * BYTES)) bytes in *$ROUNDS iters in"
	[[ ${SAID[pair-b]} != *'invalid data'* ]]
	both_counted ".rx_bytes >= $BYTES and (.rx_messages - $ROUNDS | . >= 0 and . < ${qps[$1]})"
}

pingpongs_work() {
	pingpong rc
	pingpong rc -g 0 -c
	both_said "GID ::ffff:$B4"
	pingpong rc -e
	pingpong rc -g 0 -e -c -N
	pingpong srq
	pingpong srq -g 0 -e -c
}

# rping_works ADDRESS [OPTION...]: each round is a Read, a Write, and two Sends each way.
rping_works() {
	pair 'rping -s' 'rping -c' -a "$1" -V -v -C $ROUNDS -S $SIZE "${@:2}"
	matches "$(grep -c '^ping data: rdma-ping-' <<<"${SAID[pair-a]}")" $ROUNDS
	pairs_counted a ".reads_served == $ROUNDS and .rx_bytes >= $BYTES"
	pairs_counted b ".rx_bytes >= $BYTES"
}

ucmatose_works() {
	pair ucmatose "ucmatose -s $B4" -c 4 -C $((ROUNDS / 4)) -S $SIZE
	both_said 'data transfers complete*test complete?return status 0'
	both_counted ".rx_messages == $ROUNDS and .rx_bytes == $BYTES"
}

rdma_client_works() {
	pair rdma_server "rdma_client -s $B4"
	both_said ': end 0'
	both_counted '.rx_messages == 1 and .rx_bytes == 16'
}

# fi_pingpong_works msg|rdm
fi_pingpong_works() {
	pair fi_pingpong "fi_pingpong $B4" -p verbs -e "$1" -c -I $ROUNDS -S $SIZE
	both_said "16k *$ROUNDS *=$ROUNDS "
	both_counted ".rx_messages >= $ROUNDS and .rx_bytes >= $BYTES"
}

connections_work() {
	rping_works "$B4"
	ucmatose_works
	rdma_client_works
	fi_pingpong_works msg
	fi_pingpong_works rdm
}

@test "ibv_devices and ibv_devinfo -v: show the daemon's interface" {
	programs_up xdp
	program b 0 ibv_devices
	matches "$REPORT" '*mroce*'
	program b 0 ibv_devinfo -v
	matches "$REPORT" "*hca_id:?mroce*PORT_ACTIVE*active_mtu:*4096*Ethernet*GID?  0]:*$B4*$B6*"
}

@test "pingpongs: with no loss" {
	programs_up xdp
	pingpongs_work
}

@test "pingpongs: with 1% loss" {
	programs_up xdp --loss 1
	pingpongs_work
	has_repaired_loss
}

@test "rping, ucmatose, rdma_client and fi_pingpong: with no loss" {
	programs_up xdp
	connections_work
}

@test "rping, ucmatose, rdma_client and fi_pingpong: with 1% loss" {
	programs_up xdp --loss 1
	connections_work
	has_repaired_loss
}

@test "rdma_client: is refused if nothing comes to listen" {
	programs_up xdp
	program a 255 rdma_client -s "$B4"
	matches "$ERRORS" 'rdma_connect: Connection refused'
}

@test "--remap: XDP places the data" {
	programs_up xdp --loss 1
	RUN_OPTIONS=(--remap)
	pingpong rc -c
	both_counted '.rx_data_kernel > 9 * .rx_data_daemon'
	RUN_OPTIONS=(--remap --ordered)
	rping_works "$B4"
	both_counted '.rx_data_kernel > 0'
}

@test "IPv6: by GID and through RDMA CM" {
	programs_up xdp --loss 1
	pingpong rc -g 1 -c
	both_said "GID $B6"
	rping_works "$B6"
}

@test "UDP datapath: when not even the daemons are root" {
	programs_up udp --loss 1
	pingpong srq -e -c
	rping_works "$B4"
	RUN_OPTIONS=(--remap)
	fi_pingpong_works rdm
	has_counted b '.rx_data_kernel == 0'
}

@test "UD, UC and XRC pingpongs: are refused, and --verbose says why" {
	local kind
	programs_up xdp
	for kind in ud uc xsrq; do
		program a 1 "ibv_${kind}_pingpong" "$B4"
		is_one_line "$ERRORS" "Couldn't @(create QP|Open the XRC Domain)"
	done
	program a 1 --verbose ibv_ud_pingpong "$B4"
	matches "$ERRORS" 'mroce: ibv_create_qp: *UD*'
}

@test "attach_by_hand: when it is off, RDMA CM works, and a program that moves its own QP is told" {
	publish_build
	prepare_mroce_run
	lab up
	daemon_up a --set attach_by_hand=off
	daemon_up b --set attach_by_hand=off
	rping_works "$B4"
	add_pair refused 'ibv_rc_pingpong -g 0' ''
	eventually servers_listen
	program a 1 ibv_rc_pingpong -g 0 "$B4"
	await_job refused-b 1
	matches "$ERRORS" '*may not attach a QP by hand*attach_by_hand = off*'
}
