#!/bin/sh
# in-guest.sh BIN-FOLDER: runs under scripts/guest, whose timeout bounds every wait. Prints the
# reports of a Write and of a Send between two namespaces, and then the receiver's statistics.
set -eu
PATH=$1:$PATH

# become HOST COMMAND...
become() {
	host=$1
	shift
	MROCE_SOCKET=/run/$host.sock exec ip netns exec "$host" "$@"
}

# await PID TEST...: gives up if the process ends first.
await() {
	pid=$1
	shift
	until "$@"; do
		kill -0 "$pid"
		sleep 0.1
	done
}

ip netns add a
ip netns add b
ip link add eth0 netns a mtu 4200 type veth peer name eth0 netns b mtu 4200
for end in a:1 b:2; do
	ip -n "${end%:*}" -batch - <<-END
		address add 192.0.2.${end#*:}/24 dev eth0
		address add 2001:db8::${end#*:}/64 dev eth0 nodad
		link set eth0 up
	END
done

become a mroced --iface eth0 &
daemon_a=$!
become b mroced --iface eth0 &
daemon_b=$!
await $daemon_a test -S /run/a.sock
await $daemon_b test -S /run/b.sock
become b mroce perf serve 2>/run/server.log &
await $! grep -qs serving /run/server.log

(become a mroce perf write 192.0.2.2 --size 256K --depth 2 --count 8 --verify --json)
(become a mroce perf send 2001:db8::2 --size 256K --depth 2 --count 8 --verify --json)
(become b mroce stats --json)
kill $!
wait $! || true

# Packets at a remapped region's ends reach kernel memory through /proc/self/mem.
CLIENT_SOCKET=/run/a.sock CLIENT_ADDRESS=192.0.2.1 SERVER_SOCKET=/run/b.sock SERVER_ADDRESS=192.0.2.2 \
	"$1/../e2e/api" 'remap__leaves_only_the_packets_at_the_ends_to_be_copied' >/run/api.log 2>&1 || true
if ! grep -q 'PASSED.* 1 test' /run/api.log; then
	cat /run/api.log >&2
	exit 1
fi

kill $daemon_a $daemon_b
wait $daemon_a
wait $daemon_b
