#!/usr/bin/env bats
# The XDP object on Debian's 6.1 kernel, the oldest that mroce supports, after `make all tests`.

setup() {
	# shellcheck source=../../scripts/lib/common.sh
	. "$BATS_TEST_DIRNAME/../../scripts/lib/common.sh"
	object=$BUILD_DIR/lib/mroce/mroce.bpf.o
}

# on_linux_6_1 [--file PATH]... -- COMMAND...: a failure shows all but the tests that passed.
on_linux_6_1() {
	run "$PROJECT_ROOT/scripts/guest" --kernel 6.1 --timeout 300 --file "$object" "$@"
	grep -v '^ok ' <<<"$output" || true
	((status == 0))
}

@test "guest__ip_link_attaches_the_object" {
	# shellcheck disable=SC2016 # for the guest's shell
	on_linux_6_1 -- sh -ec '
		uname -r
		ip link add x type veth peer name y
		ip link set dev x xdp obj "$1" sec xdp.frags
		ip link show dev x' sh "$object"
	[[ ${lines[0]} == 6.1.* ]]
	[[ $output == *"prog/xdp id "*" name mroce "* ]]
}

# The host build does not depend on the kernel, so its half of the tables is left out.
@test "guest__tables_and_verifier_budget_pass" {
	local tests=$BUILD_DIR/tests
	# shellcheck disable=SC2016 # for the guest's shell
	on_linux_6_1 --file "$tests/bpf_verifier" --file "$tests/bpf_tables" -- sh -ec '
		export CMOCKA_MESSAGE_OUTPUT=TAP
		"$1/bpf_verifier"
		"$1/bpf_tables" "*/kernel/*"' sh "$tests"
	[[ $output == *"/kernel/ipv6"* && $output != *"not ok"* ]]
}
