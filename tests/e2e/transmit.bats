#!/usr/bin/env bats
# The two ways by which frames leave under XDP, and the spare thread.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

# port_reports HOST FILTER
port_reports() {
	reports "$1" ".interfaces[0] | $2"
}

@test "by default bursts leave by UDP and lone packets by AF_XDP, and XDP places both" {
	lab up
	hosts_up
	transfer write "$B4" --size 64 --latency --count 100
	port_reports a '.transmit == "mixed" and (.transmit_reason | test("copy mode")) and
		.sent_by_udp == 0 and .source_sockets == 0'
	transfer write "$B4" --count 4
	port_reports a '.sent_by_udp > 500 and .source_sockets > 0'
	matches "$(on a mroce stats)" '*transmit mixed (bursts are faster by UDP*'
	transfer read "$B6" --count 4
	port_reports b '.sent_by_udp > 500'
	reports b '.counters | .rx_data_kernel >= 1024 and .drop_bad_crc + .drop_bad_length == 0'
}

@test "bursts have the flow label and the hop limit of other frames" {
	lab up
	on a sysctl -qw net.ipv4.ip_default_ttl=9 net.ipv6.conf.eth0.hop_limit=9 net.ipv6.auto_flowlabels=1
	hosts_up
	local address capture=$BATS_TEST_TMPDIR/frames.pcapng
	for address in "$B4" "$B6"; do
		start_stream writer a write "$address" --size 64K
		on b mroce capture --count 200 --write "$capture"
		finish_stream writer
		matches "$(tshark -r "$capture" -T fields -e ip.ttl -e ipv6.hlim -e ipv6.flow 2>/dev/null |
			sed 's/0x0*$//' | sort -u | xargs)" 64
	done
	port_reports a '.sent_by_udp > 200'
}

@test "--transmit names one way" {
	lab up
	daemon_up a --transmit af_xdp
	daemon_up b --transmit udp
	server_up b
	transfer read "$B4" --size 64 --latency --count 50
	port_reports b '.transmit == "udp" and .sent_by_udp + .refused_by_udp >= 50'
	transfer write "$B4" --count 4
	port_reports a '.transmit == "af_xdp" and (.transmit_reason | test("asked")) and
		.sent_by_udp + .refused_by_udp + .source_sockets == 0'
	reports a '.engine_threads | length == 1'
	fails_with 2 "--transmit takes auto, af_xdp or udp, not 'xdp'" a mroced --iface eth0 --transmit xdp
	fails_with 1 'lo is not an Ethernet*--datapath udp' a mroced --iface lo --transmit af_xdp
}

@test "what the kernel forbids the sockets leaves by AF_XDP, and that is reported" {
	local policy=(dst "$B4" proto udp dir out)
	lab up
	hosts_up
	on a ip xfrm policy list || skip "this kernel has no XFRM"
	on a ip xfrm policy add "${policy[@]}" action block
	transfer write "$B4" --count 4
	port_reports a '.sent_by_udp == 0 and .refused_by_udp > 0'
	start_stream writer a write "$B4"
	eventually port_reports a '.transmit == "af_xdp" and
		.transmit_reason == "the kernel refused a datagram: Operation not permitted"'
	on a ip xfrm policy delete "${policy[@]}"
	eventually port_reports a '.transmit == "mixed" and .sent_by_udp > 0'
	finish_stream writer
}

@test "a flow that can have no socket leaves by AF_XDP" {
	lab up
	start_on_host "$LAB" a mroced daemon_answers prlimit --nofile=160 mroced --iface eth0
	DAEMON['a']=$STARTED_PID
	daemon_up b
	server_up b
	transfer write "$B4" --qps 24 --size 128K --count 4
	port_reports a '.transmit == "mixed" and .source_sockets <= 40 and .sent_by_udp > 0 and
		.refused_by_udp > 0'
}

@test "bursts that vanish in the host's own queue are repaired by AF_XDP, and then given up" {
	lab up
	hosts_up
	on a tc qdisc add dev eth0 root tbf rate 1gbit burst 2000 limit 2000 ||
		skip "this kernel has no tbf"
	transfer write "$B4" --count 8
	port_reports a '.sent_by_udp | 0 < . and . < 1024'
	reports a '.counters | .retransmits_timeout > 0 and .bulk_given_up > 0'
}

@test "a veth that would pass bursts on uncut gets none, until that offload is off" {
	lab up --bridged
	on a ethtool -K eth0 tx on tx-udp-segmentation on
	on net ethtool -K to-b tx on tx-udp-segmentation on
	hosts_up --xdp-mode generic
	port_reports a '.transmit == "af_xdp" and (.transmit_reason | test("tx-udp-segmentation"))'
	transfer write "$B4" --count 4
	port_reports a '.sent_by_udp == 0'
	on a ethtool -K eth0 tx-udp-segmentation off
	eventually port_reports a '.transmit == "mixed"'
	transfer write "$B4" --count 4
	port_reports a '.sent_by_udp > 0'
	reports b '.counters.drop_bad_length == 0'
}

@test "the spare thread sends part of a long transfer, and nothing of a short one" {
	(($(nproc) > 1)) || skip "it needs two CPUs"
	lab up
	hosts_up
	transfer write "$B4" --size 16K --latency --count 100
	reports a '[.engine_threads[] | [.spare, .frames_sent > 0]] == [[null, true], [true, false]]'
	lab set --loss 1
	start_stream writer a write "$B4"
	eventually reports a '.engine_threads[1].frames_sent > 1000'
	finish_stream writer
}

@test "there is no spare on one CPU, or beside a count of threads" {
	lab up
	start_on_host "$LAB" a mroced daemon_answers taskset --cpu-list \
		"$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)" mroced --iface eth0
	DAEMON['a']=$STARTED_PID
	daemon_up b --set engine_threads=1
	reports a '.engine_threads | length == 1'
	reports b '.engine_threads | length == 1'
}
