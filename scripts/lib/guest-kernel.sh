# shellcheck shell=bash
# Fetches Debian's kernels for scripts/guest, without installing them. Source common.sh first.

declare -A KERNEL_METAPACKAGE=([6.1]=linux-image-amd64 [6.12]=linux-image-6.12-amd64)

declare -A VIRTIO_BUS_MODULES=(
	[6.1]="virtio_ring virtio virtio_pci_modern_dev virtio_pci_legacy_dev virtio_pci"
	[6.12]=""
)

# choose_modules VERSION: sets GUEST_MODULES, in the order of loading.
choose_modules() {
	read -ra GUEST_MODULES <<<"veth sch_ingress cls_bpf llc stp garp mrp 8021q \
		${VIRTIO_BUS_MODULES[$1]} failover net_failover virtio_net"
}

# is_cached FOLDER
is_cached() {
	local file
	for file in vmlinuz "${GUEST_MODULES[@]/%/.ko}"; do
		[[ -s $1/$file ]] || return 1
	done
}

# download_kernel VERSION FOLDER: the real package's name changes with every update.
download_kernel() {
	local metapackage=${KERNEL_METAPACKAGE[$1]} package
	package=$(LC_ALL=C apt-cache depends "$metapackage" 2>/dev/null |
		sed -n "s/^ *Depends: \(linux-image-${1/./\\.}\..*\)/\1/p")
	if [[ -z $package ]]; then
		echo "apt knows no $metapackage that leads to Linux $1"
		return 1
	fi
	(cd "$2" && apt-get download "$package")
}

# field FILE OFFSET BYTES
field() {
	od -An -j "$2" -N "$3" -t "u$3" "$1"
}

# uncompress_kernel FILE: xz takes seconds under emulation, at every boot, and QEMU can start the
# ELF file inside by its PVH entry. The offsets are those of Linux's x86 boot protocol.
uncompress_kernel() {
	local start=$((($(field "$1" 0x1f1 1) + 1) * 512 + $(field "$1" 0x248 4)))
	if xz --decompress --single-stream < <(tail -c "+$((start + 1))" "$1") >"$1.elf" 2>/dev/null; then
		mv "$1.elf" "$1"
	fi
	rm -f "$1.elf"
}

# unpack_kernel PACKAGE FOLDER: takes only what a guest needs.
unpack_kernel() {
	local patterns=("${GUEST_MODULES[@]/#/*/}")
	mkdir "$2"
	dpkg-deb --fsys-tarfile "$1" |
		tar -x -C "$2" --transform 's|.*/||;s|^vmlinuz-.*|vmlinuz|' \
			--wildcards './boot/vmlinuz-*' "${patterns[@]/%/.ko*}"
	find "$2" -name '*.xz' -exec xz --decompress {} +
	uncompress_kernel "$2/vmlinuz"
}

# fetch_kernel VERSION CACHE SCRATCH: fills the folder CACHE, unless it is complete.
fetch_kernel() {
	local version=$1 cache=$2 scratch=$3 lock
	as_build_owner mkdir -p "$cache"
	exec {lock}<"$cache"
	flock "$lock"
	if ! is_cached "$cache"; then
		need_command apt-get apt
		need_command xz xz-utils
		# Missing lists name no package, and stale ones name one that is gone.
		if ! download_kernel "$version" "$scratch" &>/dev/null; then
			need_root "update apt's lists, which have no Linux $version that can be fetched"
			quietly apt-get update || true
			quietly download_kernel "$version" "$scratch" ||
				die "cannot fetch Linux $version; apt needs Debian 12's main and security sources"
		fi
		unpack_kernel "$scratch"/linux-image-*.deb "$scratch/kernel"
		# The kernel goes last, under another name, so that an interrupt cannot leave a cache
		# that looks complete.
		mv "$scratch"/kernel/vmlinuz{,.new}
		rm -f "$cache/vmlinuz"
		tar -c -C "$scratch/kernel" . | as_build_owner tar -x -C "$cache" --no-same-owner
		mv "$cache"/vmlinuz{.new,}
	fi
	exec {lock}<&-
}
