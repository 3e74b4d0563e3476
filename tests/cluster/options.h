/* What a run is to simulate: one list gives each option's field, range and help text. */
#pragma once

#include "core/settings.h"

#define MAX_HOSTS 2048
#define MAX_SPINES 64
#define MAX_DEPTH 256
#define MAX_FAULTS 64

/* X(name, kind, default, minimum, maximum, help) */
#define OPTIONS(X)                                                                                 \
	X(hosts, COUNT, 256, 2, MAX_HOSTS, "hosts, spread evenly over the leaves")                 \
	X(leaves, COUNT, 16, 1, 256, "leaf switches in each plane")                                \
	X(spines, COUNT, 16, 1, MAX_SPINES, "spine switches in each plane")                        \
	X(planes, COUNT, 1, 1, MRC_MAX_PORTS, "copies of the fabric; a host has a port on each")   \
	X(rate, RATE, 400 * GIGABIT, MEGABIT, 10 * TERABIT, "of a host's links")                   \
	X(spine_rate, RATE, 0, 0, 10 * TERABIT, "of the links between switches; 0 is the same")    \
	X(rtt, TIME, 10 * MICROSECOND, 0, SECOND, "propagation across a spine and back")           \
	X(queue, BYTES, MIB, 16 * KIB, GIB, "room at a switch's port, for each traffic class")     \
	X(mark, BYTES, 128 * KIB, 0, GIB, "queue from which arrivals are marked CE; 0 is never")   \
	X(mark_ramp, BYTES, 0, 0, GIB, "further queue over which that chance rises to one")        \
	X(loss, FRACTION, 0, 0, 50 * FRACTION_ONE,                                                 \
	  "percent of all frames lost, acknowledgments included")                                  \
	X(nic_queue, BYTES, 64 * KIB, 1, GIB, "backlog at a port at which its host stops sending") \
	X(wake, TIME, 0, 0, SECOND, "longest delay until a host's sender notices anything")        \
	X(stall, TIME, 0, 0, SECOND, "longest time for which a sender loses its CPU")              \
	X(stall_interval, TIME, 10 * MILLISECOND, MICROSECOND, SECOND,                             \
	  "mean time between those stalls")                                                        \
	X(senders, COUNT, 0, 0, MAX_HOSTS, "in a permutation or an incast; 0 is all")              \
	X(size, BYTES, 0, 0, TIB,                                                                  \
	  "for each connection, or of an all-reduce's vector; 0 is the pattern's own")             \
	X(duration, TIME, 0, 0, 3600 * SECOND, "send for this long, whatever the size")            \
	X(message, BYTES, 64 * KIB, 1, 64 * MIB, "length of a Write")                              \
	X(depth, COUNT, MAX_DEPTH, 1, MAX_DEPTH, "Writes that a connection keeps posted")          \
	X(mtu, COUNT, 4096, MRC_MIN_MTU, MRC_MAX_MTU, "QP MTU")                                    \
	X(timeline, TIME, 0, 0, 3600 * SECOND, "also report each interval of this length")         \
	X(seed, COUNT, 1, 0, INT64_MAX, "decides all that is left to chance")

enum pattern {
	PATTERN_PERMUTATION,
	PATTERN_INCAST,
	PATTERN_ALL_TO_ALL,
	PATTERN_ALL_REDUCE,
	PATTERNS,
};

extern const char *const pattern_names[PATTERNS];

#define ANY UINT64_MAX

enum fault_kind {
	FAULT_SLOW,
	FAULT_SILENT, /* it drops everything, and nobody is told */
	FAULT_DOWN,   /* hosts and routing know at once */
};

/* Trouble on a set of links, in both directions. Each of the first four may be ANY. */
struct fault {
	uint64_t plane;
	uint64_t host;
	uint64_t leaf;
	uint64_t spine;
	enum fault_kind kind;
	uint64_t rate; /* if it is slow */
	uint64_t from;
	uint64_t until; /* or NEVER */
};

struct options {
#define OPTION_FIELD(name, ...) uint64_t name;
	OPTIONS(OPTION_FIELD)
#undef OPTION_FIELD
	enum pattern pattern;
	struct fault faults[MAX_FAULTS];
	uint32_t fault_count;
	const char *profile;
	struct settings settings; /* of every host and QP */
	bool wants_json;
};

/* Once it is parsed, no option is left at a zero that stands for another value. */
extern struct options options;

/* Exits after --help. */
int options_parse(int argc, char **argv);
