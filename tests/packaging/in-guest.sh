#!/bin/sh
# in-guest.sh STAGE: runs under scripts/guest, whose timeout bounds every wait. Starts systemd with
# what was installed in STAGE, and uses the service from a peer in another network namespace.
set -eu

start_systemd() {
	cp -R "$1"/usr/* /usr/
	mkdir -p /etc/systemd/system/mroced.service.d /var/tmp /run/systemd/journal
	cp -R "$1"/etc/* /etc/
	echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
	echo 'root:x:0:' >/etc/group
	touch /etc/os-release /run/mroced.log
	systemd-sysusers 2>/dev/null
	printf '%s\n' 'iface = eth0' 'engine_threads = 2' 'engine_cpus = 0,1' >>/etc/mroce/mroced.conf

	# There is no journal. A call that the filter refuses kills the daemon, so that it is noticed.
	printf '%s\n' '[Service]' StandardOutput=append:/run/mroced.log SystemCallErrorNumber= \
		>/etc/systemd/system/mroced.service.d/test.conf
	for target in sysinit basic network-online; do
		echo '[Unit]' >/etc/systemd/system/$target.target
	done
	printf '%s\n' '[Service]' Type=oneshot "ExecStart=/bin/sh $0 --as-service" \
		"Environment=PATH=$PATH" StandardOutput=append:/run/trial.log \
		>/etc/systemd/system/trial.service

	mkfifo /run/verdict
	container=trial unshare -pfm --mount-proc /lib/systemd/systemd --unit=trial.service \
		--log-target=kmsg --show-status=no >/dev/null 2>&1 &
	read -r verdict </run/verdict
	cat /run/trial.log
	cat /run/mroced.log >&2
	exit "$verdict"
}

make_network() {
	ip netns add b
	ip link add eth0 type veth peer name eth0 netns b
	ip address add 192.0.2.1/24 dev eth0
	ip link set eth0 up
	ip -n b address add 192.0.2.2/24 dev eth0
	ip -n b link set eth0 up
}

on_peer() {
	MROCE_SOCKET=/run/b.sock ip netns exec b "$@"
}

# as_user GROUPS COMMAND...
as_user() {
	groups=$1
	shift
	/usr/bin/setpriv --reuid 1000 --regid 1000 --groups "$groups" "$@"
}

await() {
	until "$@" >/dev/null 2>&1; do
		sleep 0.1
	done
}

property() {
	systemctl show --value -p "$1" mroced
}

has_restarted() {
	[ "$(property NRestarts) $(property SubState)" = '1 running' ]
}

transfer() {
	"$@" --size 64K --depth 2 --count 4 --verify --json
}

use_service() {
	member=$(grep ^mroce: /etc/group | cut -d : -f 3)
	make_network
	on_peer mroced --iface eth0 2>/dev/null &

	# With no wait: systemctl returns once the daemon has said that it is ready.
	systemctl start mroced
	as_user "$member" mroce stats --json
	grep -q "^Uid:.$(id -u mroce)" "/proc/$(property MainPID)/status"
	if as_user 1000 mroce stats 2>/dev/null; then
		echo "a user outside the group could connect" && exit 1
	fi

	as_user "$member" mroce perf serve 2>/run/server.log &
	await grep -q serving /run/server.log
	await test -S /run/b.sock
	mroce capture --count 4 --buffer 1M -w /run/frames.pcap 2>/run/capture.log &
	capture=$!
	await grep -qi capturing /run/capture.log
	transfer on_peer mroce perf write 192.0.2.1
	wait $capture
	transfer on_peer mroce perf read 192.0.2.1 --memory ordinary
	transfer on_peer mroce perf send 192.0.2.1 --memory ordinary --qps 9
	[ "$(property NRestarts)" = 0 ]

	kill -KILL "$(property MainPID)"
	await has_restarted
	as_user "$member" mroce stats --json

	systemctl stop mroced
	[ "$(property Result)" = success ]
	[ ! -e /run/mroce ]

	echo 'datapath = udp' >>/etc/mroce/mroced.conf
	systemctl start mroced
	as_user "$member" mroce stats --json
	systemctl stop mroced

	echo 'min_rto = 200' >>/etc/mroce/mroced.conf
	systemctl start mroced 2>/dev/null || true
	[ "$(property ExecMainStatus) $(property ActiveState)" = '2 failed' ]
}

if [ "$1" = --as-service ]; then
	trap 'echo $? >/run/verdict' EXIT
	use_service
else
	start_systemd "$1"
fi
