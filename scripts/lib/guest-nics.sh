# shellcheck shell=bash
# Two virtio-net NICs for scripts/guest, joined to each other and to nothing else. QEMU has several
# queues only with taps, so it runs in a network namespace of its own, which goes when it ends.

need_taps() {
	need_root "make the taps that --queues needs"
	need_command unshare util-linux
	[[ -c /dev/net/tun ]] || die "--queues needs /dev/net/tun; load the module tun"
}

# print_wiring QUEUES: for ip -batch. With no address, the bridge sends nothing of its own.
print_wiring() {
	local tap mode=''
	(($1 == 1)) || mode=multi_queue
	echo "link add wire type bridge mcast_snooping 0"
	for tap in tap0 tap1; do
		echo "tuntap add $tap mode tap $mode"
		echo "link set $tap addrgenmode none"
		echo "link set $tap mtu 16384 master wire up"
	done
	echo "link set wire addrgenmode none"
	echo "link set wire up"
}

# add_nics ARRAY QUEUES SCRATCH: makes the QEMU command in ARRAY one that has them.
add_nics() {
	local -n words=$1
	local nic
	print_wiring "$2" >"$3/wiring"
	# shellcheck disable=SC2016 # for the inner shell
	words=(unshare --net sh -c 'ip -batch "$0" && exec "$@"' "$3/wiring" "${words[@]}")
	for nic in 0 1; do
		words+=(
			-netdev "tap,id=nic$nic,ifname=tap$nic,queues=$2,script=no,downscript=no,vhost=off"
			-device "virtio-net-pci,netdev=nic$nic,mq=on,vectors=$((2 * $2 + 2)),romfile="
		)
	done
}
