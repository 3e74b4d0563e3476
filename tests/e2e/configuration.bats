#!/usr/bin/env bats
# The keys of [daemon] that are also options, and mroced --check.

# shellcheck source=lib/harness.sh
. "$BATS_TEST_DIRNAME/lib/harness.sh"

setup() {
	CONFIG=$BATS_TEST_TMPDIR/mroced.conf
}

check() {
	"$BUILD_DIR/bin/mroced" --check "$CONFIG" "$@"
}

@test "--check: prints a file as it was understood, and that means the same" {
	printf '\xef\xbb\xbf# Ours\r\n[Daemon]\r\nIFACE = eth0, Eth1 ; two\r\niface: eth2\r\nDataPath = UDP\r
socket = "/run/A b.sock"\r\nmemory_limit = 4m\r\n[profile Far]\r\nbased_on = cloud\r
min-rto = 0.3 MS\r\nprefixes = 10.2.0.0/16\r\ncontroller.target = 200µs' >"$CONFIG"
	run -0 check
	matches "$output" $'?daemon?\niface = eth0\niface = Eth1\niface = eth2\n*datapath = udp\n*socket = /run/A b.sock\n*memory_limit = 4M\n*profile far*prefixes = 10.2.0.0/16\nmin_rto = 300us\n*controller.target = 200us*'
	echo "$output" >"$CONFIG"
	[[ $(check) == "$output" ]]
}

@test "--check: the command line wins, wherever it stands" {
	printf 'iface = eth0 eth1\ndatapath = udp\nwiring = full\nstrict = YES\n' >"$CONFIG"
	run -0 "$BUILD_DIR/bin/mroced" --datapath xdp --check --config "$CONFIG" --iface eth5
	matches "$output" $'?daemon?\niface = eth5\nwiring = full\ndatapath = xdp\nstrict = on\n*'
	matches "$(check --strict=off)" $'*\nstrict = off\n*'
}

@test "--check: names the line of a fault" {
	while IFS='|' read -r text message; do
		printf '# A comment\n%b\n' "$text" >"$CONFIG"
		run -2 check
		matches "$output" "mroced: $CONFIG:$message"
	done <<-'END'
		datapath = pigeon|2: datapath takes auto, xdp or udp, not 'pigeon'
		wiring = full\nWIRING = planes|3: WIRING was set on line 2 already*
		socket = here.sock|2: socket takes a path that starts with /*
		iface = eth0\niface = eth1, eth0|3: eth0 is named twice*
		iface = eth0;eth1|2: 'eth0;eth1' cannot name an interface*
		iface = a b c d e f g h i j k l m n o p q|2: a daemon serves 16 interfaces at most*
		[profile far]\niface = eth0|3: iface belongs to the daemon*
		interface = eth0|2: there is no setting 'interface'*
		min_rto = 200|2: min_rto takes a time with a unit*
		initial_window = 1.000|2: initial_window takes a whole number*
		memory_limit = 4,096|2: memory_limit takes a size*
		socket = "/run/a #b"|2: the quote in "/run/a is not closed*
		strict = perhaps|2: strict takes on or off*
		engine_cpus = 3-1|2: engine*
		socket_group = no-such-group|2: there is no group 'no-such-group'*
		user = no-such-user|2: there is no user 'no-such-user'*
		tx_flows = 65|2: tx_flows must be from 1 to 64*
	END
	: >"$CONFIG"
	run -2 check
	matches "$output" "*write iface = IF under ?daemon? in $CONFIG"
}

@test "a file is all that the daemon needs" {
	lab up
	printf 'iface = eth0\ndatapath = udp\nsocket = %s\n' "$BATS_TEST_TMPDIR/own.sock" >"$CONFIG"
	start_job daemon a mroced --config "$CONFIG"
	eventually test -S "$BATS_TEST_TMPDIR/own.sock"
	report=$(on a env MROCE_SOCKET="$BATS_TEST_TMPDIR/own.sock" mroce stats --json)
	holds "$report" '.datapath == "udp" and .interfaces[0].name == "eth0"'
}
