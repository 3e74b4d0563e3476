#!/bin/sh
# in-guest.sh FOLDERS KERNEL: runs under scripts/guest, whose timeout bounds every wait. Prints one
# JSON object for each step, with its name as the only key.
set -eu
PATH=$1:$PATH
export MROCE_SOCKET=/run/mroced.sock

# report NAME COMMAND...
report() {
	name=$1
	shift
	printf '{"%s": %s}\n' "$name" "$("$@" --json)"
}

# refusal NAME MROCED-OPTION...
refusal() {
	name=$1
	shift
	printf '{"%s": "%s"}\n' "$name" "$(mroced "$@" 2>&1)"
}

# serve NAME IF: what the doctor foresees, and what the daemon then does.
serve() {
	report "$1_foreseen" mroce doctor "$2"
	mroced --iface "$2" &
	until test -S $MROCE_SOCKET; do
		kill -0 $!
		sleep 0.1
	done
	report "$1" mroce stats
	kill $!
	wait $!
}

# fix IF WORD: runs the fix that has the word.
fix() {
	sh -ec "$(mroce doctor "$1" | sed -n "s/^ *fix: \(.*$2.*\)/\1/p")"
}

ip address add 192.0.2.1/24 dev eth0
ip link set eth0 up
ip link set eth1 up
serve standard eth0

ip link set eth0 mtu 9000
serve jumbo eth0
[ "$2" != 6.1 ] || refusal strict --iface eth0 --strict --xdp-mode generic
fix eth0 'mtu 3506'
report lowered mroce doctor eth0

ip link add trunk up type veth peer name far
ip link set far up
ip link add vlan up link trunk type vlan id 7
ip address add 198.51.100.1/24 dev vlan
serve stripped vlan
fix vlan rxvlan
serve tagged vlan
