# shellcheck shell=bash
# The Debian 12 packages that the project uses, by purpose. Source common.sh first.

declare -gA PACKAGE_GROUPS=(
	[build]="make gcc libc6-dev linux-libc-dev clang libbpf-dev libelf-dev zlib1g-dev libxdp-dev
		libisal-dev libmnl-dev libjansson-dev libinih-dev libibverbs-dev librdmacm-dev libpcap-dev
		libncurses-dev
		libcap-dev libseccomp-dev"
	[lab]="iproute2 ethtool procps iputils-ping iperf3 jq bpftool"
	[test]="libcmocka-dev zlib1g-dev bats qemu-system-x86 busybox-static cpio xz-utils iproute2
		libclang-rt-14-dev tshark tmux"
	[verbs]="ibverbs-utils rdmacm-utils perftest libfabric-bin"
	[mpi]="openmpi-bin libopenmpi-dev libfabric1"
	[peers]="ucx-utils libfabric-dev"
	[lint]="clang-format clang-tidy shellcheck lua-check"
	[deb]="debhelper dpkg-dev build-essential"
	[packaging]="pkgconf mandoc man-db bash-completion systemd"
	[tables]="jq"
	[plots]="gnuplot-nox"
)

is_installed() {
	dpkg-query --show --showformat '${db:Status-Status}\n' "$1" 2>/dev/null | grep -qx installed
}

apt_get() {
	DEBIAN_FRONTEND=noninteractive quietly apt-get -o DPkg::Lock::Timeout=120 "$@" </dev/null
}

# install_packages GROUP...: needs neither root nor a network when nothing is missing.
install_packages() {
	local group package wanted=() missing=()
	for group; do
		[[ -v PACKAGE_GROUPS[$group] ]] || die "there is no package group '$group'"
		for package in ${PACKAGE_GROUPS[$group]}; do
			[[ " ${wanted[*]} " == *" $package "* ]] || wanted+=("$package")
		done
	done

	# Not fatal: other systems have the same tools under other names.
	if ! command -v apt-get >/dev/null; then
		note "there is no apt here; install your system's equivalents of: ${wanted[*]}"
		return 0
	fi

	for package in "${wanted[@]}"; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	need_root "install ${missing[*]}"
	note "installing ${missing[*]}"
	# One unreachable third-party source fails the update, but need not fail the installation.
	apt_get update || note "apt-get update failed; trying the package lists as they are"
	apt_get install --yes --no-install-recommends "${missing[@]}" ||
		die "apt-get could not install ${missing[*]}; its output is above"
}
