/*
 * The interface of a congestion controller (§6.2 of the MetaRoCE specification): a shared object
 * that defines `mroce_controller`, and that mroced loads for the profiles that name it.
 * docs/profiles.md says how to build and load one.
 *
 * The baseline algorithm goes on reacting to each acknowledgment. The controller runs about once in
 * a round trip, for each QP that has had news, and sets the baseline's gains or the windows
 * themselves. It runs inside the daemon, with its rights and on its data path, one call at a time.
 * So it must not block, and should take no more than a few microseconds.
 *
 * Windows and counts are in packets, times in nanoseconds, and rates in bits per second. Later
 * versions add fields only at the ends of the structs that are passed by pointer.
 */
#ifndef MROCE_CONTROLLER_H
#define MROCE_CONTROLLER_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define MROCE_CONTROLLER_VERSION 1
#define MROCE_CONTROLLER_FLOWS 64
#define MROCE_CONTROLLER_COUNTERS 64
#define MROCE_CONTROLLER_STATE_BYTES 128
#define MROCE_CONTROLLER_PARAMETERS 16

/* What has happened since the previous run. */
struct mroce_controller_tally {
	uint32_t delivered;
	uint32_t marked; /* of those */
	uint32_t retransmitted;
	uint32_t timed_out; /* of those: sent again because a timer expired */
};

struct mroce_controller_flow {
	struct mroce_controller_tally tally;
	uint32_t window; /* zero for a flow that is not active */
	uint32_t in_flight;
	uint32_t srtt_ns; /* zero before the first sample */
	uint32_t mdev_ns;
	uint32_t reserved[4];
};

/* §6.2.2 */
struct mroce_controller_signals {
	uint64_t now_ns;
	uint64_t previous_ns; /* of the previous run; zero when the state is new */
	struct mroce_controller_tally tally;
	uint32_t mtu;
	uint32_t window;
	double window_fraction;
	uint32_t max_window; /* what the settings and the receiver's rate allow */
	uint32_t in_flight;
	uint64_t target_rate; /* the latest that the receiver advertised, or zero */
	uint64_t unsent;      /* packets of the work that the daemon has taken up */
	/* All zero before the first sample. */
	uint32_t srtt_ns;
	uint32_t mdev_ns;
	uint32_t min_rtt_ns;	    /* of the last 5 to 10 seconds */
	uint32_t recent_min_rtt_ns; /* since the previous run; zero if there was no sample */
	uint32_t flow_count;
	const struct mroce_controller_flow *flows;
};

/*
 * §6.2.1. They come holding what is in force, and what is changed takes effect after the run. A
 * value out of range is brought into it.
 */
struct mroce_controller_controls {
	double increase;	   /* epsilon: 0 to 100; at 0 the baseline adds nothing at all */
	double quiet_increase;	   /* the same, if larger, on a path with no queue */
	double ce_decrease;	   /* beta: 0 to 1 */
	double loss_decrease;	   /* lambda: 0 to 1 */
	double rate_gain;	   /* gamma: 1 to 2 */
	uint64_t rate_headroom_ns; /* omega: up to a second */
	uint64_t max_rate;	   /* of the QP's pacer; zero for none but the setting's */
	/* If this is changed, the flows' windows are then made to add up to it. */
	uint32_t window;
	uint32_t flow_windows[MROCE_CONTROLLER_FLOWS];
};

struct mroce_controller_call {
	const struct mroce_controller_signals *signals;
	struct mroce_controller_controls *controls;
	/* The QP's own, aligned for any type. Zeroed when its windows start afresh. */
	void *state;
	/* Shared by all QPs with this controller. `mroce stats` shows those that have a name. */
	uint64_t *counters;
	const double *parameters; /* in the order of their declaration, as the profile sets them */
};

enum mroce_parameter_kind {
	MROCE_PARAMETER_NUMBER,
	MROCE_PARAMETER_TIME, /* written like 200us; the value is in nanoseconds */
};

struct mroce_controller_parameter {
	const char *name; /* 1 to 31 letters, digits or _, like a counter's */
	const char *help;
	uint32_t kind; /* enum mroce_parameter_kind */
	double initial;
	double min; /* not negative */
	double max; /* up to 2^53 */
};

struct mroce_controller {
	uint32_t version; /* MROCE_CONTROLLER_VERSION */
	const char *name;
	void (*run)(const struct mroce_controller_call *call);
	const char *counter_names[MROCE_CONTROLLER_COUNTERS];
	/* Up to the first with no name. */
	struct mroce_controller_parameter parameters[MROCE_CONTROLLER_PARAMETERS];
};

extern __attribute__((visibility("default"))) const struct mroce_controller mroce_controller;

#ifdef __cplusplus
}
#endif

#endif
