# shellcheck shell=bash
# What the tests of scripts/lab share. The lab under test is $name.

bats_require_minimum_version 1.5.0

# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"
# shellcheck source=../../scripts/lib/hosts.sh
. "$PROJECT_ROOT/scripts/lib/hosts.sh"

setup() {
	PATH=$PROJECT_ROOT/scripts:$PATH
	name=test-$$
}

teardown() {
	lab down "$name"
	lab down "$name-2"
}

# eventually COMMAND...: within five seconds.
eventually() {
	for _ in {1..250}; do
		"$@" && return
		sleep 0.02
	done
	false
}

# holds JSON FILTER
holds() {
	echo "$1 should satisfy $2"
	jq -e "def within(low; high): . >= low and . <= high; $2" <<<"$1" >/dev/null
}

# pings LAB 4|6 [PING-OPTION...]: from a to b.
pings() {
	lab exec "$1" a ping -q -c 1 -W 2 -M "do" "${@:3}" "$(lab address "$1" b "$2")"
}

# carries_tcp 4|6
carries_tcp() {
	lab exec "$name" b timeout 20 iperf3 --server --one-off >/dev/null 3>&- &
	eventually iperf_listens "$name" b
	lab exec "$name" a timeout 20 iperf3 --client "$(lab address "$name" b "$1")" --bytes 8M
	wait $!
}

# carries_traffic MTU: full frames and TCP, over both IP versions.
carries_traffic() {
	pings "$name" 4 -s $(($1 - 28))
	pings "$name" 6 -s $(($1 - 48))
	carries_tcp 4
	carries_tcp 6
}

attach_xdp() {
	local host
	for host in a b; do
		lab exec "$name" "$host" ip link set eth0 xdpdrv obj "$BUILD_DIR/lab/pass.bpf.o" \
			sec xdp.frags
	done
}

# mac_of NODE INTERFACE
mac_of() {
	lab exec "$name" "$1" cat "/sys/class/net/$2/address"
}

is_gone() {
	[[ -z $(compgen -G "/run/netns/$1-*") && -z $(compgen -G "/run/mroce-lab/$1[.]*") &&
		! -e /run/mroce-lab/$1 ]]
}

# refuses WORDS ARGUMENT...: with one line that contains WORDS.
refuses() {
	local message status=0
	message=$(lab "${@:2}" 2>&1) || status=$?
	echo "lab ${*:2}: $status, $message"
	[[ $status == 1 && $message == *"$1"* && $message != *$'\n'* ]]
}
