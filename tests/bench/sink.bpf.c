/* Counts and drops the frames of xsk_loop. */
#include <linux/bpf.h>
#include <linux/if_ether.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "sink.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u64);
} sink_frames SEC(".maps");

SEC("xdp.frags")
int sink(struct xdp_md *ctx)
{
	const struct ethhdr *eth = (void *)(long)ctx->data;
	__u32 key = 0;
	__u64 *frames = bpf_map_lookup_elem(&sink_frames, &key);

	if (!frames || (const void *)(eth + 1) > (void *)(long)ctx->data_end ||
	    eth->h_proto != bpf_htons(SINK_ETHERTYPE))
		return XDP_PASS;
	++*frames; /* they come on one queue, so from one CPU at a time */
	return XDP_DROP;
}
