/* XDP's half of abi/tap.h. */
#pragma once

#include "abi/tap.h"
#include "env.bpf.h"

/* The verifier wants a record's size to be a constant, so there are a few to choose from. */
#define TAP_TINY 256
#define TAP_SMALL 1536
#define TAP_MEDIUM 4352

/* Only scripts/bench builds the program without the tap, to see what that costs. */
MRC_INLINE bool tap_is_on(const struct mrc_config *config UNUSED)
{
#ifdef MRC_WITHOUT_TAP
	__asm__ volatile("" : : "r"(&mroce_tap));
	return false;
#else
	return __builtin_expect(config->tap.snap_length != 0, 0);
#endif
}

MRC_INLINE void tap_copy(struct xdp_md *ctx, struct mrc_config *config, void *ring, uint32_t room)
{
	uint32_t length = (uint32_t)bpf_xdp_get_buff_len(ctx);
	uint64_t captured = bounded_length(mrc_min(length, config->tap.snap_length), room);

	if (!captured)
		return;

	struct mrc_tap_record *record = bpf_ringbuf_reserve(ring, sizeof(*record) + room, 0);

	if (!record) {
		(void)mrc_fetch_add(&config->tap_dropped, 1);
		return;
	}
	*record = (struct mrc_tap_record){bpf_ktime_get_ns(), mrc_peek(&config->tap_dropped),
					  length, (uint32_t)captured};
	if (bpf_xdp_load_bytes(ctx, 0, record + 1, (uint32_t)captured))
		record->captured = 0;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
}

/* Copies the frame as it now is. An answer goes by the arrival that it answers. */
MRC_STEP int tap_frame(struct xdp_md *ctx, const struct mrc_cpu *cpu, uint32_t port)
{
	struct mrc_config *config = mrc_env_config(ctx);
	void *ring = lookup(&mroce_tap, 0);

	if (!cpu || !config || !ring ||
	    !mrc_tap_selects(&config->tap, port, &cpu->arrival.envelope,
			     (const struct mrc_base_header *)&cpu->arrival.headers,
			     cpu->arrival.udp_length))
		return 0;

	uint32_t wanted = mrc_min((uint32_t)bpf_xdp_get_buff_len(ctx), config->tap.snap_length);

	if (wanted <= TAP_TINY)
		tap_copy(ctx, config, ring, TAP_TINY);
	else if (wanted <= TAP_SMALL)
		tap_copy(ctx, config, ring, TAP_SMALL);
	else if (wanted <= TAP_MEDIUM)
		tap_copy(ctx, config, ring, TAP_MEDIUM);
	else
		tap_copy(ctx, config, ring, MRC_TAP_MAX_SNAP);
	return 0;
}
