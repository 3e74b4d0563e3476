#include "target.h"

#include "base/error.h"
#include "check.h"

const struct endpoint this_host = {
	.mac = {0x02, 0x11, 0x22, 0x33, 0x44, 0x55},
	.ipv4 = {192, 0, 2, 254},
	.ipv6 = {0x20, 0x01, 0x0d, 0xb8, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12},
};

const struct endpoint peer_host = {
	.mac = {0x06, 0xaa, 0xbb, 0xcc, 0xdd, 0xee},
	.ipv4 = {203, 0, 113, 251},
	.ipv6 = {0x20, 0x01, 0x0d, 0xb8, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32},
};

int targets_open(void **state UNUSED)
{
	if (!host_open() && !kernel_open())
		return 0;
	print_error("%s\n", error_message());
	return -1;
}

int targets_close(void **state UNUSED)
{
	kernel_close();
	host_close();
	return 0;
}

enum fate target_fate(const struct target *target, enum fate fate)
{
	if (target->is_kernel)
		return fate > HANDED_OVER ? HANDED_OVER : fate;
	return fate == PASSED ? DROPPED : fate;
}

void check_counters(const struct mrc_counters *got, const struct mrc_counters *expected)
{
#define COMPARE(name, help) check_number("the counter " #name, got->name, expected->name);
	MRC_COUNTERS(COMPARE, COMPARE)
#undef COMPARE
}
