/* What the XDP program costs the verifier, which gives up at a million instructions. */
#include <bpf/bpf.h>

#include "rig/check.h"
#include "rig/target.h"

/*
 * Leaves room for other kernels and compilers, and still notices a loop that is no longer pruned.
 */
#define VERIFIED_BUDGET 60000

static void verifier__stays_within_its_budget(void **state UNUSED)
{
	struct bpf_prog_info info = {0};
	uint32_t length = sizeof(info);

	CHECK_EQUAL(bpf_obj_get_info_by_fd(kernel_program_fd(), &info, &length), 0);
	print_message("# %u instructions verified, of a budget of %u; the program has %zu\n",
		      info.verified_insns, VERIFIED_BUDGET,
		      info.xlated_prog_len / sizeof(struct bpf_insn));
	assert_in_range(info.verified_insns, 1, VERIFIED_BUDGET);
}

int main(void)
{
	const struct CMUnitTest verifier[] = {
		cmocka_unit_test(verifier__stays_within_its_budget),
	};

	return cmocka_run_group_tests(verifier, targets_open, targets_close) != 0;
}
