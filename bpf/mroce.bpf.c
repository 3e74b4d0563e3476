/* The XDP program: picks out our frames, runs the receive core, and gives each frame one fate. */
#include "env.bpf.h"
#include "proto/receive.h"
#include "tap.bpf.h"

#define NOT_OURS (-1)

/*
 * Reads the frame's envelope. Returns the key of the socket that serves it, or NOT_OURS. A queue
 * has a socket only while a daemon lives, so without one every frame goes to the stack.
 */
MRC_STEP int classify(struct xdp_md *ctx, struct mrc_cpu *cpu, uint32_t udp_port)
{
	uint32_t frame_length = (uint32_t)bpf_xdp_get_buff_len(ctx);

	if (!cpu)
		return NOT_OURS;

	/* Copied out, since some drivers leave even the headers outside the linear part. */
	struct mrc_arrival *arrival = &cpu->arrival;
	uint8_t *start = (uint8_t *)&cpu->framing;
	uint64_t loaded =
		bounded_length(mrc_min(frame_length, sizeof(cpu->framing)), sizeof(cpu->framing));

	if (!loaded || bpf_xdp_load_bytes(ctx, 0, start, (uint32_t)loaded))
		return NOT_OURS;

	int32_t length = mrc_parse_frame(&arrival->envelope, start, frame_length);

	if (length < 0 || arrival->envelope.dest_port != udp_port)
		return NOT_OURS;

	struct mrc_local_address local = {ctx->ingress_ifindex, arrival->envelope.dest,
					  arrival->envelope.dest_mac,
					  mrc_vlan_id(&arrival->envelope)};
	uint32_t *port = bpf_map_lookup_elem(&mroce_addresses, &local);

	if (!port || ctx->rx_queue_index >= MRC_MAX_QUEUES)
		return NOT_OURS;

	uint32_t socket_key = mrc_socket_key(*port, ctx->rx_queue_index);

	if (!lookup(&mroce_sockets, socket_key)) {
		MRC_COUNT(ctx, drop_no_socket);
		return NOT_OURS;
	}
	arrival->udp_offset = mrc_envelope_bytes(&arrival->envelope);
	arrival->udp_length = (uint32_t)length;
	return (int)socket_key;
}

MRC_INLINE void load_headers(struct xdp_md *ctx, struct mrc_arrival *arrival)
{
	uint64_t length = bounded_length(mrc_min(arrival->udp_length, sizeof(arrival->headers)),
					 sizeof(arrival->headers));

	if (length &&
	    bpf_xdp_load_bytes(ctx, arrival->udp_offset, &arrival->headers, (uint32_t)length))
		arrival->udp_length = 0;
}

/*
 * Makes the frame `length` bytes, all in its linear part. It grows at its head: every driver leaves
 * room there, while veth has almost none at the tail.
 */
MRC_INLINE bool resize(struct xdp_md *ctx, int32_t length)
{
	int32_t lacking = length - (int32_t)((uint8_t *)(uintptr_t)ctx->data_end -
					     (uint8_t *)(uintptr_t)ctx->data);

	if (lacking > 0 && bpf_xdp_adjust_head(ctx, -lacking))
		return false;
	return !bpf_xdp_adjust_tail(ctx, length - (int32_t)bpf_xdp_get_buff_len(ctx));
}

MRC_STEP int become_reply(struct xdp_md *ctx, struct mrc_cpu *cpu)
{
	if (!cpu)
		return false;

	struct mrc_arrival *arrival = &cpu->arrival;
	uint64_t framing = bounded_length(arrival->udp_offset, sizeof(cpu->framing));
	uint64_t payload = bounded_length(arrival->reply_length, sizeof(arrival->reply));

	if (!framing || !payload || !resize(ctx, (int32_t)(framing + payload)))
		return false;
	mrc_build_frame(&cpu->framing, &arrival->reply_envelope, (uint32_t)payload);
	return !bpf_xdp_store_bytes(ctx, 0, &cpu->framing, (uint32_t)framing) &&
	       !bpf_xdp_store_bytes(ctx, (uint32_t)framing, &arrival->reply, (uint32_t)payload);
}

MRC_INLINE int hand_over(struct xdp_md *ctx, uint32_t socket_key)
{
	MRC_COUNT(ctx, handed_over);
	return (int)bpf_redirect_map(&mroce_sockets, socket_key, XDP_DROP);
}

/* Returns an XDP action. */
MRC_INLINE int take_frame(struct xdp_md *ctx, struct mrc_cpu *cpu, const struct mrc_config *config)
{
	int socket_key = classify(ctx, cpu, config->udp_port);

	if (socket_key == NOT_OURS)
		return XDP_PASS;

	uint32_t port = (uint32_t)socket_key / MRC_MAX_QUEUES;
	struct mrc_traffic *traffic = lookup(&mroce_traffic, port);

	if (!traffic)
		return XDP_PASS;
	traffic->frames_received++;
	traffic->bytes_received += cpu->arrival.udp_offset + cpu->arrival.udp_length;
	load_headers(ctx, &cpu->arrival);
	if (tap_is_on(config))
		tap_frame(ctx, cpu, port);
	if (config->receive_in_daemon)
		return hand_over(ctx, (uint32_t)socket_key);

	/* Rule 5 of proto/state.h: the daemon watches this gate. */
	(void)mrc_fetch_add(&cpu->gate, 1);
	int verdict = mrc_receive(ctx, &cpu->arrival);
	mrc_store(&cpu->gate, mrc_peek(&cpu->gate) + 1);

	if (verdict == MRC_FINISHED)
		return XDP_DROP;
	if (verdict != MRC_REPLY)
		return hand_over(ctx, (uint32_t)socket_key);
	if (!become_reply(ctx, cpu)) {
		MRC_COUNT(ctx, acks_unsent);
		return XDP_DROP;
	}
	traffic->frames_sent++;
	traffic->bytes_sent += cpu->arrival.udp_offset + cpu->arrival.reply_length;
	if (tap_is_on(config))
		tap_frame(ctx, cpu, port);
	return XDP_TX;
}

SEC("xdp.frags")
int mroce(struct xdp_md *ctx)
{
	const struct mrc_config *config = mrc_env_config(ctx);
	struct mrc_cpu *cpu = lookup(&mroce_cpu, 0);

	/* Naming these ties their maps to the program, where the daemon looks for them. */
	__asm__ volatile("" : : "r"(&mroce_layout), "r"(&mroce_reach));
	if (!config || !cpu || !config->udp_port)
		return XDP_PASS;
	return take_frame(ctx, cpu, config);
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
