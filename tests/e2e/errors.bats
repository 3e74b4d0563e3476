#!/usr/bin/env bats
# A failure is a status that is not zero, and one line with the cause and the cure.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	lab up
	HELLO=$BUILD_DIR/examples/hello
}

@test "peer: unreachable" {
	daemon_up a
	on a sysctl -qw net.ipv4.neigh.eth0.retrans_time_ms=50
	fails_with 1 'cannot reach 192.0.2.99*; check the address' a mroce perf write 192.0.2.99
	fails_with 1 'cannot reach 192.0.2.98*; check the address' a "$HELLO" 192.0.2.98 text
}

@test "peer: no route" {
	daemon_up a
	fails_with 1 'cannot reach 198.51.100.2*; check the address' a mroce perf write 198.51.100.2
	fails_with 1 'no route to 198.51.100.2;*add a route' a "$HELLO" 198.51.100.2 text
}

@test "peer: is this host, on an interface that the daemon does not serve" {
	daemon_up a
	on a ip address add 203.0.113.1/32 dev lo
	fails_with 1 "is this host's, but not on eth0*; use localhost" a "$HELLO" 203.0.113.1 text
}

@test "peer: is on the network of an interface that the daemon does not serve" {
	on a sh -ec 'ip link add other up type veth peer name far; ip link set far up
		ip address add 203.0.113.1/24 dev other; ip route add default via 192.0.2.2'
	daemon_up a
	fails_with 1 'reached over other, but mroced serves eth0; use' a "$HELLO" 203.0.113.2 text
}

@test "peer: has no daemon" {
	hosts_up
	daemon_down b
	fails_with 1 'the server says: no daemon*; start mroced' a mroce perf write "$B4"
	fails_with 1 "no daemon answers*$B6; start mroced there" a "$HELLO" "$B6" text
}

@test "peer: has no server" {
	daemon_up a
	daemon_up b
	fails_with 1 "nothing listens*$B4; run mroce perf serve" a mroce perf write "$B4"
	fails_with 1 "nothing listens*$B4; start the server" a "$HELLO" "$B4" text
}

@test "peer: its link is too small for any QP MTU" {
	on b ip link set dev eth0 mtu 1000
	hosts_up
	fails_with 1 "MTU of $B4 is too small; raise it to 1108" a mroce perf write "$B4"
}

@test "peer: stops answering after the connection is made" {
	hosts_up --set retry_timeout=1s
	start_stream run a write "$B4"
	lab set --loss 100
	stream_fails_with run 'did not acknowledge; check the link'
}

@test "link: goes down under many QPs, and takes their route with it" {
	hosts_up --set retry_timeout=1s
	start_stream run a write "$B4" --qps 64
	on a ip link set dev eth0 down
	stream_fails_with run 'did not acknowledge; check the link'
	has_counted a '.tx_no_next_hop > 0'
}

@test "peer: TCP gets through, but data packets do not" {
	hosts_up --set retry_timeout=300ms
	on net ip link set dev to-b mtu 1500
	fails_with 1 'did not acknowledge; check the link, its MTU' a mroce perf write "$B4"
}

@test "perf: the size is too large for the QP MTU" {
	hosts_up
	fails_with 1 'QP MTU 1024*64 MiB at most; lower --size' a \
		mroce perf write "$B4" --mtu 1024 --size 65M
}

@test "perf: a daemon's memory_limit is too low" {
	daemon_up a
	daemon_up b --set memory_limit=8M
	server_up b
	fails_with 1 'the server says*memory_limit of 8M*; free some or raise it' a \
		mroce perf write "$B4" --size 16M
}

@test "perf: the server's port is taken" {
	hosts_up
	fails_with 1 'cannot listen on TCP port 2767*; stop the other server' b mroce perf serve
}

@test "clients: there is no daemon" {
	fails_with 1 'no daemon at*a.sock*; start mroced' a mroce stats
	fails_with 1 'no daemon at*a.sock*; start mroced' a mroce perf serve
	fails_with 1 'no daemon at*a.sock*; start mroced' a mroce perf write "$B4"
}

@test "clients: may not reach the socket" {
	publish_build
	daemon_up a
	chmod 600 "$(host_socket "$LAB" a)"
	fails_with 1 'not allowed to reach mroced*; ask for access' a \
		"${AS_NOBODY[@]}" "$PUBLIC/bin/mroce" stats
}

@test "mroced: has no privilege for XDP" {
	publish_build
	fails_with 1 'needs CAP_*; run mroced as root, or use --datapath udp' a \
		"${AS_NOBODY[@]}" "$PUBLIC/bin/mroced" --iface eth0 --datapath xdp
}

@test "mroced: its XDP object is missing" {
	publish_build
	rm "$PUBLIC/lib/mroce/mroce.bpf.o"
	fails_with 1 'cannot read*mroce.bpf.o*; build or install' a "$PUBLIC/bin/mroced" --iface eth0
}

@test "mroced: another XDP program is on the interface, and stays there" {
	for mode in xdp xdpgeneric; do
		attach a $mode "$BUILD_DIR/lab/pass.bpf.o"
		id=$(program_id a)
		fails_with 1 "already runs*id $id*; *ip link set dev eth0 $mode off" a mroced --iface eth0
		matches "$(program_id a)" "$id"
		on a ip link set dev eth0 $mode off
	done
}

@test "mroced: the interface is unknown, not Ethernet, or down" {
	fails_with 1 "no interface 'eth9'; ip link lists" a mroced --iface eth9
	fails_with 1 'lo is not an Ethernet interface; name one*--datapath udp' a \
		mroced --iface lo --datapath xdp
	on a ip link set dev eth0 down
	fails_with 1 'eth0 is down;*ip link set dev eth0 up' a mroced --iface eth0
}

@test "mroced: its socket cannot be made, and nothing is left attached" {
	file=$BATS_TEST_TMPDIR/file
	touch "$file"
	daemon_up b
	fails_with 1 'is not a socket; choose another' a mroced --iface eth0 --socket "$file"
	fails_with 1 'cannot make the socket*; choose another' a mroced --iface eth0 --socket "$file/x"
	fails_with 1 'another program is serving*; stop it' a \
		mroced --iface eth0 --socket "$(host_socket "$LAB" b)"
	matches "$(program_id a)" null
	daemon_answers "$LAB" b
}

@test "mroced: bad options and settings" {
	fails_with 2 'no interface was named; run mroced --iface' a mroced
	fails_with 2 '--iface needs a value; see' a mroced --iface
	while IFS='|' read -r options message; do
		# shellcheck disable=SC2086 # several words
		fails_with 2 "$message" a mroced --iface eth0 $options
	done <<-'END'
		--fast|unknown option --fast; see mroced --help
		-fast|unknown option -fast; see mroced --help
		extra|unexpected argument 'extra'; see mroced --help
		--datapath pigeon|--datapath takes *, not 'pigeon'
		--set colour=red|no setting 'colour'; mroced --help lists
		--set burst|KEY=VALUE, not 'burst'
		--set burst=many|burst takes *, not 'many'
		--set tx_flows=65|tx_flows must be from 1 to 64, not 65
		--set max_mtu=1500|max_mtu must be 1024, 2048, 4096 or 8192
		--set min_rto=1s|min_rto is above max_rto; lower
	END
}

@test "mroce: bad commands and options" {
	while IFS='|' read -r words message; do
		# shellcheck disable=SC2086 # several words
		fails_with 2 "$message" a mroce $words
	done <<-END
		|no command was given; see mroce --help
		fly|unknown command 'fly'; see mroce --help
		stats --loud|unknown option --loud; see mroce stats --help
		perf|takes serve, *; see mroce perf --help
		perf write|no host was named; run mroce perf write HOST
		perf serve --verify|a server takes only --port; give
		perf write $B4 --size|--size needs a value; see
		perf write $B4 --size big|--size takes *, not 'big'
		perf write $B4 --size 257M|--size must be from 0 to 256M
		perf write $B4 --size 0|a Write cannot be empty; use --size 1
		perf atomic $B4 --size 4|an atomic is always 8 bytes; leave out --size
		perf read $B4 --memory fast|--memory takes mapped or ordinary, not 'fast'
		perf write $B4 --qps 0|--qps must be from 1 to
		perf write $B4 --latency --depth 2|one message at a time; leave out --depth
	END
}
