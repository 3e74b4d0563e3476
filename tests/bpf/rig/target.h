/* The two builds of the receive core, behind one interface. */
#pragma once

#include "core/receiver.h"
#include "encoder.h"

/* Both targets have these pieces of client memory, and up to this many QP and tag chunks. */
#define RING_PIECE 1
#define DATA_PIECE (MRC_MAX_PIECES - 1)
#define PIECE_BYTES (4 * MRC_ELEMENT_BYTES)
#define TARGET_CHUNKS 3
/* Ordinary memory is DATA_PIECE again, at this address in the client. */
#define ORDINARY_ADDRESS 0x7f1200000000

enum fate {
	DROPPED,
	ANSWERED,
	PASSED,	     /* XDP only: the host build is never given such a frame on purpose */
	HANDED_OVER, /* XDP only: the host build says why, with one of the next three */
	BUSY,
	FOR_SENDER,
	FOR_DAEMON,
};

/* What one frame did. */
struct outcome {
	enum fate fate;
	struct frame frame; /* the reply, or the frame as it went on */
	struct mrc_counters counts;
	struct mrc_packet decoded;
	uint32_t wakes;
};

struct target {
	const char *name;
	bool is_kernel;
	struct tables *tables;
	/* Restores what the target keeps outside `tables`, and adds chunks; NULL if not needed. */
	void (*prepare)(uint32_t chunks);
	void (*take)(const struct frame *frame, struct outcome *outcome);
};

extern const struct target kernel_target;
extern const struct target host_target;

extern const struct endpoint this_host;
extern const struct endpoint peer_host;

/* A cmocka group's setup and teardown. The setup moves the process to a new network namespace. */
int targets_open(void **state);
int targets_close(void **state);

/* How `target` reports a fate. */
enum fate target_fate(const struct target *target, enum fate fate);

/* Fails the test at the first counter that differs, and names it. */
void check_counters(const struct mrc_counters *got, const struct mrc_counters *expected);

/* The host build, which can work on either target's state as the daemon does. */
struct daemon {
	struct receiver receiver;
	/*
	 * What it says to a Read or atomic request: with no open message before it, and with one.
	 */
	int on_next_request;
	int on_later_request;
};

extern struct daemon the_daemon;

/* Points the daemon at a target, with an empty `outcome` for it to count in. */
struct receiver *daemon_start(const struct target *target, struct outcome *outcome);
void daemon_take(const struct target *target, const struct frame *frame, struct outcome *outcome);
/* After FOR_DAEMON for data: writes its parts if `state` says so, and judges the frame afresh. */
void daemon_retake(const struct target *target, const struct frame *frame,
		   enum ordinary_parts state, struct outcome *outcome);

int host_open(void);
void host_close(void);

int kernel_open(void);
void kernel_close(void);
int kernel_program_fd(void);
struct port *kernel_port(void);
int kernel_set_link(bool is_up);
void kernel_remove_socket(void);
/* Makes this host's addresses those of another interface than the one that frames arrive on. */
void kernel_move_addresses(void);
/* Makes them those of a VLAN on it, and of nothing else. */
void kernel_serve_vlan(uint16_t id);
/* Leaves only that much of each later frame in its linear part. False before Linux 6.18. */
bool kernel_split_frames(uint32_t linear_bytes);
