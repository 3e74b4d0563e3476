#!/usr/bin/env bats
# mroced.service, as systemd judges it and as it runs it.

bats_require_minimum_version 1.5.0
# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

install_with() {
	make -s -C "$PROJECT_ROOT" -o all install BUILD="$BUILD_DIR" "$@"
}

@test "systemd-analyze finds no fault in the unit, and little exposure" {
	# DESTDIR=/ keeps ldconfig from running.
	install_with PREFIX="$BATS_TEST_TMPDIR" DESTDIR=/
	unit=$BATS_TEST_TMPDIR/lib/systemd/system/mroced.service
	run -0 env MANPATH="$BATS_TEST_TMPDIR/share/man" systemd-analyze verify "$unit"
	[[ $output != *mroced* ]]
	systemd-analyze security --offline=true --threshold=25 "$unit"
}

@test "under systemd on Linux 6.1, it reports readiness, serves its group with XDP, and is restarted" {
	[[ $(uname -m) == x86_64 ]] || skip "the guest needs an x86-64 machine"
	stage=$BATS_TEST_TMPDIR/stage script=$BATS_TEST_DIRNAME/in-guest.sh
	install_with PREFIX=/usr DESTDIR="$stage"
	rm -r "${stage:?}"/usr/{share,include,lib/wireshark}
	files=("$script" "$stage" /lib/systemd/systemd /usr/bin/{systemctl,systemd-sysusers,setpriv,unshare})
	[[ ! -e /lib/systemd/systemd-executor ]] || files+=(/lib/systemd/systemd-executor)
	results=$("$PROJECT_ROOT/scripts/guest" --timeout 240 "${files[@]/#/--file=}" -- sh "$script" "$stage") ||
		{ tail -n 5 <<<"$results" && false; }
	jq --slurp --exit-status 'length == 6 and .[5].datapath == "udp" and all(.[0, 4]; .datapath == "xdp") and
		all(.[1:4][]; .verified and .messages > 0)' <<<"$results"
}
