/*
 * The way out for the device's frames: each goes to the engine thread that has its lane, which is
 * the first thread itself or a feeder. All but outlet_drain() need the engine's lock.
 */
#pragma once

#include "abi/maps.h"
#include "core/settings.h"
#include "daemon/feeder.h"
#include "daemon/pressure.h"

/* How long the feeders have had their oldest packet. */
enum outlet_lag {
	OUTLET_ON_TIME,
	OUTLET_LATE, /* it could time out before it has left */
	/* On a virtual link the feeder is then mostly busy receiving what the first thread sends.
	 */
	OUTLET_BEHIND,
};

struct outlet {
	struct port_set ports; /* whole, for receiving and for finding a lane's thread */
	struct port_set own;   /* those that the first thread has a share of */
	uint32_t ready_ports;
	uint32_t diverted; /* a bit for each port whose frames leave by another */
	uint8_t diverted_to[MRC_MAX_PORTS];
	uint32_t thread_count;
	bool has_spare;				    /* the last thread is dealt no queue */
	struct feeder *feeders[MAX_ENGINE_THREADS]; /* by thread; the first has none */
	uint64_t frames;			    /* that the first thread's ports took */
	struct pressure pressure;
	uint64_t on_time_at;
	uint32_t delay; /* the longest that a feeder has lately had a packet */
	uint64_t delay_at;
	int avoided_cpu; /* by the spare */
	struct tap *tap; /* or NULL */
	/* By port: what was sent by those that have closed, and what the daemon received first. */
	struct mrc_traffic traffic[MRC_MAX_PORTS];
	uint64_t dropped_seen;
};

/* `outlet` must be all zeros. It has the first thread only, until feeders are added. */
void outlet_init(struct outlet *outlet);
void outlet_close(struct outlet *outlet);

/* Before any port. The arguments are those of feeder_start(). */
int outlet_add_feeder(struct outlet *outlet, const struct placement *placement, uint64_t spin,
		      int room_fd);

int outlet_add_port(struct outlet *outlet, uint32_t number, struct port *port);
void outlet_remove_port(struct outlet *outlet, uint32_t number);

/* Sends the frames of a port that was not added by another, until it is removed. */
void outlet_divert(struct outlet *outlet, uint32_t number, uint32_t to);

/* From here on the frames of every port go to `tap` too, or with NULL to none. */
void outlet_set_tap(struct outlet *outlet, struct tap *tap);

/* The daemon's part of a port's traffic. */
struct mrc_traffic outlet_traffic(struct outlet *outlet, uint32_t number);

/* Says which ports may transmit. */
void outlet_set_ready(struct outlet *outlet, uint32_t ports);

/* As in struct device_ops. */
uint8_t *outlet_next_frame(struct outlet *outlet, uint32_t lane, uint32_t length);
void outlet_commit(struct outlet *outlet, uint32_t lane, uint32_t length, uint64_t now);
bool outlet_lend(struct outlet *outlet, uint32_t lane, const struct mrc_envelope *envelope,
		 const struct datagram *datagram, uint64_t now);
uint8_t outlet_choose_thread(const struct outlet *outlet);

/* As pressure_note(), on the first thread. */
void outlet_note_pressure(struct outlet *outlet, bool is_pressed, bool is_waiting, uint64_t now);

/* Once in each round. A lag that goes on for milliseconds is no longer reported. */
enum outlet_lag outlet_check_lag(struct outlet *outlet, uint64_t now);

/* Whether a burst would be taken. */
bool outlet_has_room(const struct outlet *outlet);

/* The same, and if not, a feeder's `room_fd` or the deadline of `own` says when to ask again. */
bool outlet_await_room(struct outlet *outlet);

void outlet_flush(struct outlet *outlet, uint64_t now);

/* Returns once no payload that was lent before is in use. */
void outlet_drain(struct outlet *outlet);

/* Between these two, no thread uses a port. */
void outlet_hold(struct outlet *outlet);
void outlet_release(struct outlet *outlet);

/* The frames that a thread has given to ports. */
uint64_t outlet_frames(const struct outlet *outlet, uint32_t thread);

/* Those that feeders could not, since the last call. */
uint64_t outlet_take_dropped(struct outlet *outlet);
