/* A machine: the real device, its tables, and what the daemon does around them. */
#pragma once

#include "core/space.h"
#include "frame.h"

#define HOST_MAX_QPS 1024
#define HOST_MAX_TAGS 8192

struct host;

/* None of these may call into the device. */
#define HOST_MAX_PORTS 3

struct host_ops {
	/* Takes the frame over. */
	void (*send)(struct host *host, struct frame *frame);
	/* After anything that can have changed a client's memory. */
	void (*observe)(struct host *host);
	void (*on_endpoint_failed)(struct endpoint *endpoint);
	void (*on_tag_trouble)(struct tag *tag);
};

/* How far from ideal the daemon is. */
struct host_timing {
	uint64_t frame_time;   /* to send one */
	uint32_t longest_wake; /* from a bell to the next round */
	uint32_t longest_copy; /* for each half of a batch */
	/* Until `calm_at`. Chances are in thousandths, of a round and of a frame. */
	uint32_t stall_chance;
	uint32_t longest_stall;
	uint32_t refusal_chance;
	uint64_t calm_at;
};

/* A client, as the daemon sees it. */
struct process {
	LIST_ENTRY(process) link;
	struct host *host;
	uint32_t number; /* of its piece and of its completion queue */
	/* Returns NULL for a range that is not mapped. */
	uint8_t *(*reach)(struct process *process, uint64_t address, uint32_t length);
	struct event batch;
	bool has_copied;
	uint64_t frames_before_batch;
	struct mrc_doorbell doorbell;
	struct space space;
};

struct host {
	const struct host_ops *ops;
	void *owner;
	uint64_t packets_placed; /* when the owner last looked */
	struct host_timing timing;
	struct port_status ports;
	struct event flap;
	struct device *device;
	struct tables *tables;
	struct settings settings;
	LIST_HEAD(, process) processes;
	struct event round;
	uint64_t busy_until;
	struct frame *open_frame; /* between next_frame() and commit() */
	uint32_t frames_in_round;
	uint64_t frames_taken;
	uint32_t process_count;
	uint32_t qp_count;
	uint32_t tag_count;
	uint32_t srq_count;
};

void host_init(struct host *host, const struct host_ops *ops, void *owner,
	       const struct settings *settings, const struct host_timing *timing);

/* After its endpoints, SRQs and regions have gone. */
void host_free(struct host *host);

/* `process` is all zeros but for `reach`. */
void host_add_process(struct host *host, struct process *process, uint8_t *piece);

/* Shared state that is ready for endpoint_init(), and for tag_init(). */
mrc_handle host_take_qp(struct host *host, uint32_t number, uint32_t domain);
mrc_handle host_take_tag(struct host *host, uint32_t *index);

/* If there are several, they go down and up at random until the timing's `calm_at`. */
void host_set_ports(struct host *host, uint32_t count, uint64_t rate);

void host_take_frame(struct host *host, const struct frame *frame);

/* Sets the device's clock, ahead of calls into it, and has a round follow them. */
struct device *host_enter(struct host *host);

/* Holds back new batches, and returns whether none is running. space_pause() ends the hold. */
bool process_quiesce(struct process *process);
