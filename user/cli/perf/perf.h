/*
 * mroce perf. The two ends agree on a run, and report on it, over a TCP side channel. So the server
 * posts no send, and Writes and Sends go on to their end while its daemon is stopped.
 */
#pragma once

#include "cli/cli.h"

#define PERF_DEFAULT_PORT 2767
#define PERF_MAX_SIZE (256 * MIB)
#define PERF_MAX_QPS 4096
#define PERF_MAX_DEPTH 4096
#define PERF_MAX_FLOWS 64
#define PERF_ATOMIC_SIZE 8

enum operation {
	OPERATION_WRITE,
	OPERATION_SEND,
	OPERATION_READ,
	OPERATION_ATOMIC,
	OPERATION_COUNT,
};

/* What both ends have to know. */
struct plan {
	enum operation operation;
	bool is_ordinary; /* the memory, at both ends */
	bool has_starved_tag;
	bool verify;
	uint64_t size;
	uint64_t qps;
	uint64_t depth; /* messages in flight on each QP */
	uint64_t flows; /* that each end sends on; zero for its daemon's default */
	uint64_t seed;
};

struct perf_options {
	struct plan plan;
	const char *host;
	const char *profile; /* at this end; NULL for the daemon's choice */
	uint64_t port;
	uint64_t duration;
	uint64_t count; /* of messages on each QP; zero for no limit */
	uint64_t mtu;
	uint64_t interval; /* of the timeline; zero for none */
	uint64_t start_at; /* Unix time; zero for at once */
	bool latency;
	bool json;
};

struct traffic {
	uint64_t packets;
	uint64_t retransmits;
};

/* From posting a receive on the starved tag to its completion. */
struct resume_times {
	uint64_t median;
	uint64_t longest;
};

/* What only the server knows of a run. */
struct summary {
	uint64_t compared;	/* messages */
	struct traffic traffic; /* its responses */
	struct resume_times resume;
};

int perf_serve(uint16_t port);
int perf_run(const struct perf_options *options);

const char *operation_name(enum operation operation);

/* OPERATION_COUNT if there is none of that name. */
enum operation operation_find(const char *name);

/* Whether the data comes from the server: Reads and atomics. */
bool plan_fetches(const struct plan *plan);

/* Whether an empty Write with immediate follows each message, to have it compared. */
bool plan_has_notices(const struct plan *plan);

/* The depth that keeps a link busy. */
uint64_t plan_default_depth(const struct plan *plan);

/* Refuses a plan that needs too much memory, or whose numbers are out of range. */
int plan_check(const struct plan *plan);

/* Receives that the server keeps posted on each QP. */
uint64_t plan_receives(const struct plan *plan);

/*
 * Where a QP's nth message is, in the client's region and in the server's. Without --verify all
 * share one buffer; with it each message in flight has its own, followed by guard bytes. But at
 * the server, verified Reads overlap, each from a new place, and a QP's atomics share one word.
 */
uint64_t plan_client_offset(const struct plan *plan, uint64_t qp, uint64_t message);
uint64_t plan_server_offset(const struct plan *plan, uint64_t qp, uint64_t message);
uint64_t plan_client_bytes(const struct plan *plan);
uint64_t plan_server_bytes(const struct plan *plan);
uint64_t plan_guard_bytes(const struct plan *plan);
