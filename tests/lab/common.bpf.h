/* What the forwarder and the fabric's switches share. */
#ifndef LAB_COMMON_BPF_H
#define LAB_COMMON_BPF_H

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

/* From headers that need a C library. */
enum {
	AF_INET = 2,
	AF_INET6 = 10
};
enum {
	ND_ROUTER_SOLICIT = 133,
	ND_NEIGHBOUR_SOLICIT = 135,
	ND_REDIRECT = 137
};

enum {
	ECN_NOT_CAPABLE = 0,
	ECN_CE = 3,
	ECN_MASK = 3,
	IPV6_ECN_SHIFT = 4
};

static __always_inline bool strikes(__u64 threshold)
{
	return threshold && bpf_get_prandom_u32() < threshold;
}

#endif
