#!/usr/bin/env bats
# make install, make uninstall and the Debian package, on the build that is there.

bats_require_minimum_version 1.5.0
# shellcheck source=../../scripts/lib/common.sh
. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"

setup() {
	STAGE="$BATS_TEST_TMPDIR/a stage"
	CONFIG=$STAGE/etc/mroce/mroced.conf
}

staged() {
	make -s -C "$PROJECT_ROOT" -o all BUILD="$BUILD_DIR" DESTDIR="$STAGE" "$@"
}

@test "make install: any LIBDIR works, and nothing names the checkout or DESTDIR" {
	staged install PREFIX=/opt/x LIBDIR=/opt/x/lib64
	run -0 "$STAGE/opt/x/bin/mroced" --check "$STAGE/opt/x/etc/mroce/mroced.conf" --iface lo \
		--set default.controller=cubic
	[[ $output == *"controller = $STAGE/opt/x/lib"*/cubic.so* ]]
	"$STAGE/opt/x/bin/mroce" --version
	[[ $(PKG_CONFIG_PATH=$STAGE/opt/x/lib64/pkgconfig pkg-config --libs mroce) == '-L/opt/x/lib64 -lmroce'* ]]
	grep -x 'ExecStart=/opt/x/bin/mroced --config /opt/x/etc/mroce/mroced.conf' \
		"$STAGE/opt/x/lib/systemd/system/mroced.service"
	run -1 grep -rlF -e "$PROJECT_ROOT/" -e "$STAGE" "$STAGE"
	run -1 grep -rlzxF "$PROJECT_ROOT" "$STAGE"
	[[ -z $(find "$STAGE" -xtype l -o -lname '/*') ]]
	staged uninstall PREFIX=/opt/x LIBDIR=/opt/x/lib64
	[[ -z $(ls -A "$STAGE") ]]
}

@test "make install and uninstall: keep the operator's file, and what else was there" {
	mkdir -p "$STAGE/usr/local/bin"
	staged install
	echo 'iface = eth7' >>"$CONFIG"
	staged install
	staged uninstall
	[[ $(cd "$STAGE" && find . -mindepth 1 | sort | xargs) == \
		'./etc ./etc/mroce ./etc/mroce/mroced.conf ./usr ./usr/local ./usr/local/bin' ]]
	grep -x 'iface = eth7' "$CONFIG"
}

@test "make install and uninstall: say what is wrong" {
	run -2 staged install PREFIX=here
	[[ $output == *"PREFIX must start with /"* && ! -e $STAGE ]]
	run -2 staged uninstall
	[[ $output == *"give the PREFIX, LIBDIR and DESTDIR that make install had"* ]]
}

@test "installed by make install, it works without the checkout, and leaves nothing" {
	"$BATS_TEST_DIRNAME/trial" built make 3>&-
}

@test "installed by the Debian package, it works without the checkout, and leaves nothing" {
	package=$(MROCE_BUILD=${BUILD:-build} DEB_BUILD_OPTIONS=noautodbgsym "$PROJECT_ROOT/scripts/packaging/deb")
	[[ "mroce $(dpkg-deb --field "$package" Version)" == "$("$BUILD_DIR/bin/mroce" --version)" ]]
	[[ $(dpkg-deb --field "$package" Depends) == *libbpf1*libibverbs1*libxdp1* ]]
	[[ $(dpkg-deb --info "$package" conffiles) == /etc/mroce/mroced.conf ]]
	[[ $(dpkg-deb --info "$package" shlibs | cut -d ' ' -f 1) == libmroce ]]
	"$BATS_TEST_DIRNAME/trial" built deb 3>&-
}

@test "debian/control names every library that the build needs" {
	# shellcheck source=../../scripts/lib/packages.sh
	. "$PROJECT_ROOT/scripts/lib/packages.sh"
	for package in ${PACKAGE_GROUPS[build]}; do
		echo "$package"
		# These four come with build-essential.
		[[ $package =~ ^(make|gcc|libc6-dev|linux-libc-dev)$ ]] || grep -qx " $package," "$PROJECT_ROOT/debian/control"
	done
}
