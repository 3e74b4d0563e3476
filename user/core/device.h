/*
 * The whole transport of one host, with no I/O and no clock. Its owner sets `now` and
 * `ingress_port`, gives it frames and doorbells, and carries out its copies to ordinary memory. One
 * thread at a time may use it.
 */
#pragma once

#include "abi/doorbell.h"
#include "base/timers.h"
#include "core/datagram.h"
#include "core/loopback.h"
#include "core/ports.h"
#include "core/receiver.h"
#include "core/sender.h"

struct device;
struct echo;
struct endpoint;
struct space;
struct tag;

/* None of these may call back into the device. */
struct device_ops {
	/*
	 * Room for a frame, aligned to two bytes, or NULL. Frames of one lane keep their order, and
	 * leave by lane_port().
	 */
	uint8_t *(*next_frame)(struct device *device, uint32_t lane, uint32_t length);
	void (*commit)(struct device *device, uint32_t lane, uint32_t length);
	void (*on_endpoint_failed)(struct device *device, struct endpoint *endpoint);
	/* It has failed while its QP goes on, or has lost its first completion. */
	void (*on_tag_trouble)(struct device *device, struct tag *tag);
	void (*on_echo_response)(struct device *device, const struct echo *echo);
	/*
	 * Optional. Takes a packet whose payload it goes on reading until `recall` returns. After
	 * false, the packet goes by next_frame().
	 */
	bool (*lend)(struct device *device, uint32_t lane, const struct mrc_envelope *envelope,
		     const struct datagram *datagram);
	void (*recall)(struct device *device);
	/* Optional. The thread for bulk that has nothing to stay behind. */
	uint8_t (*choose_thread)(struct device *device);
};

/* A shared receive queue, beyond its struct mrc_srq. */
struct srq {
	struct space *space;
	TAILQ_HEAD(, tag) starved;
	uint32_t index;
};

struct device {
	const struct device_ops *ops;
	const struct settings *settings;
	const struct tables *tables;
	/* Where there is XDP: returns once every CPU has left the run that it was in. */
	void (*quiesce)(struct device *device);
	uint64_t now;
	uint32_t ingress_port; /* of the frame that it is given */
	uint32_t own_delay;    /* for which its owner has lately kept packets waiting */
	struct port_status ports;
	struct mrc_counters counters;
	struct receiver receiver;
	struct timers timers;
	struct loopback loopback;
	TAILQ_HEAD(, endpoint) ready; /* those that may have something to send */
	uint32_t ready_count;
	/* Until then, long Reads have the peer busy, and polling for news would gain nothing. */
	uint64_t lull_until;
	TAILQ_HEAD(, space) busy_spaces; /* those with a batch to start */
	size_t waiting_bytes;		 /* in all spaces */
	/* For the next response, so that nothing is allocated while a flow's lock is held. */
	struct message *spare_response;
	struct burst burst;
	uint8_t gathered[MRC_MAX_MTU];
	struct endpoint *endpoints[MRC_MAX_QPS];
	struct tag *tags[MRC_MAX_ALL_TAGS];
	struct srq *srqs[MRC_MAX_SRQS];
};

/* `device` must be all zeros. Errors: -ENOMEM. */
int device_init(struct device *device, const struct device_ops *ops,
		const struct settings *settings, const struct tables *tables);

/* After its endpoints and spaces have gone. */
void device_free(struct device *device);

/* Says which of the host's ports may transmit, and how fast. Until then, all may. */
void device_set_ports(struct device *device, const struct port_status *ports);

/* Takes a frame, aligned to two bytes, that is addressed to this host's MetaRoCE port. */
void device_take_frame(struct device *device, const uint8_t *frame, uint32_t length);

/* Each of these returns whether there was anything to do. */

/* The frames that the device has sent to itself. */
bool device_take_looped(struct device *device);

/* What the receive core has announced about QPs and tags. Completion queues are the owner's. */
bool device_take_news(struct device *device);

/* What the client with this space has posted. */
bool device_take_doorbell(struct device *device, struct space *space,
			  struct mrc_doorbell *doorbell);

/* Call it after all that could cancel a timer. */
void device_run_timers(struct device *device);

static inline bool device_can_transmit(const struct device *device)
{
	return !TAILQ_EMPTY(&device->ready);
}

/* Sends one burst, of MAX_BURST frames at most, of the QP whose turn it is. Returns the packets
 * that it took. */
uint32_t device_transmit(struct device *device);

/* When there is next something to do but transmitting, unless a bell rings first; or NEVER. */
uint64_t device_deadline(const struct device *device);

/* `ring` holds entries of mrc_receive_entry_bytes(). Remove it after the tags that use it. */
void device_add_srq(struct device *device, struct srq *srq, struct space *space, uint32_t index,
		    const struct mrc_ring *ring);
void device_remove_srq(struct device *device, struct srq *srq);

/* For the core's own files. */

/* Sends a frame, or returns false. */
bool device_send(struct device *device, const struct mrc_envelope *envelope, uint32_t lane,
		 const struct datagram *datagram);

/* The same for a payload in kernel-mapped memory, if the owner wants to read that later. */
bool device_lend(struct device *device, const struct mrc_envelope *envelope, uint32_t lane,
		 const struct datagram *datagram);

/* Runs the receive core again on a frame that waited for ordinary memory, and acts on that. */
enum mrc_verdict device_retake_frame(struct device *device, const uint8_t *frame, uint32_t length,
				     enum ordinary_parts parts_state);

/* The envelope for a packet that is not data. */
struct mrc_envelope device_control_envelope(const struct device *device,
					    const struct next_hop *next_hop, uint16_t source_port);
