#!/usr/bin/env bats
# The XDP object on Debian's 6.1 kernel, the oldest that mroce supports, after `make all tests`.

# One boot for both tests, with one CPU, which is emulated faster than two. The host build does not
# depend on the kernel, so its half of the tables is left out.
setup_file() {
	# shellcheck source=../../scripts/lib/common.sh
	. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"
	local object=$BUILD_DIR/lib/mroce/mroce.bpf.o tests=$BUILD_DIR/tests
	# shellcheck disable=SC2016 # for the guest's shell
	"$PROJECT_ROOT/scripts/guest" --kernel 6.1 --cpus 1 --timeout 300 --file "$object" \
		--file "$tests/bpf_verifier" --file "$tests/bpf_tables" -- sh -c '
		exec 2>&1
		uname -r
		ip link add x type veth peer name y
		ip link set dev x xdp obj "$1" sec xdp.frags
		ip link show dev x
		export CMOCKA_MESSAGE_OUTPUT=TAP
		"$2/bpf_verifier" && "$2/bpf_tables" "*/kernel/*" >/tmp/tables
		echo "status $?"
		echo "passed $(grep -c "^ok .*/kernel/" /tmp/tables)"
		grep -v "^ok " /tmp/tables' sh "$object" "$tests" >"$BATS_FILE_TMPDIR/output"
}

setup() {
	said=$(<"$BATS_FILE_TMPDIR/output")
	echo "$said"
}

@test "guest__ip_link_attaches_the_object" {
	[[ $said == 6.1.* ]]
	[[ $said == *"prog/xdp id "*" name mroce "* ]]
}

@test "guest__tables_and_verifier_budget_pass" {
	[[ $said == *$'\nstatus 0\npassed '[1-9]* && $said != *"not ok"* ]]
}
