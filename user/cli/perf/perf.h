/*
 * mroce perf. The two ends agree on a run, and report on it, over a TCP side channel. So the server
 * never needs to transmit RDMA, and a run goes on to its end while the server's daemon is stopped.
 */
#pragma once

#include "cli/cli.h"

#define PERF_DEFAULT_PORT 2767
#define PERF_MAX_SIZE (256 * MIB)
#define PERF_MAX_QPS 4096
#define PERF_MAX_DEPTH 4096

/* What both ends have to know. */
struct plan {
	bool is_send;
	bool verify;
	uint64_t size;
	uint64_t qps;
	uint64_t depth; /* messages in flight on each QP */
	uint64_t seed;
};

struct perf_options {
	struct plan plan;
	const char *host;
	uint64_t port;
	uint64_t duration;
	uint64_t count; /* of messages on each QP; zero for no limit */
	uint64_t mtu;
	uint64_t flows;
	bool latency;
	bool json;
};

int perf_serve(uint16_t port);
int perf_run(const struct perf_options *options);

const char *plan_operation(const struct plan *plan);

/* The depth that keeps a link busy. */
uint64_t plan_default_depth(const struct plan *plan);

/* Refuses a plan that needs too much memory, or whose numbers are out of range. */
int plan_check(const struct plan *plan);

/* Receives that the server keeps posted on each QP. */
uint64_t plan_receives(const struct plan *plan);

/*
 * Where a QP's nth message is, in the client's region and in the server's. Without --verify all
 * share one buffer; with it each message in flight has its own, followed by guard bytes.
 */
uint64_t plan_source_offset(const struct plan *plan, uint64_t qp, uint64_t message);
uint64_t plan_target_offset(const struct plan *plan, uint64_t qp, uint64_t message);
uint64_t plan_source_bytes(const struct plan *plan);
uint64_t plan_target_bytes(const struct plan *plan);
uint64_t plan_guard_bytes(const struct plan *plan);
