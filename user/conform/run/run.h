/* One case, while it runs. It belongs to one thread. */
#pragma once

#include "conform/run/commands.h"
#include "conform/run/network.h"
#include "conform/run/packet.h"
#include "conform/run/target.h"

#define FLOW_IDS 4096
#define TAGS 256
#define CONNECTIONS_MAX 32

/* What all cases share. */
struct suite {
	const char *host;
	const char *agent_port;
	const char *pcap_folder;
	uint64_t tolerance;
	uint64_t patience;
	bool verbose;
	bool answers_echo;
	json_t *parameters;
	struct network network;
	atomic_bool is_cut_off; /* no packet gets here, so there can be no verdict */
};

enum verdict {
	VERDICT_PASSED,
	VERDICT_FAILED,
	VERDICT_SKIPPED,
};

struct outcome {
	const struct test_case *test;
	enum verdict verdict;
	uint64_t duration;
	const struct place *place;	/* where it stopped */
	const struct place *case_place; /* the case's own line, if that was in a procedure */
	json_t *message;
	json_t *seen; /* lines */
	json_t *pcap;
};

/* The runner's end of a QP. */
struct connection {
	int64_t qpn; /* the target's */
	int64_t my_qpn;
	int64_t mtu;
	struct {
		uint16_t next;
		uint16_t una;
	} sending[FLOW_IDS];
	struct {
		uint16_t msn;
		uint16_t csn;
		uint16_t cdmsn; /* of the target's messages */
	} tags[TAGS];
	struct receive_flow *receiving[FLOW_IDS];
	json_t *messages; /* the target's that are not yet under a CDMSN, by tag and MSN */
};

struct run {
	struct suite *suite;
	struct outcome *outcome;
	struct scope scope;
	uint64_t deadline;
	unsigned calls;
	bool skipping; /* the target lacks a feature */
	bool unable;   /* the set-up cannot run the case, which says nothing of the target */
	bool shows_timeouts;
	uint16_t echo_id;
	uint64_t barriers_passed;
	struct inbox inbox;
	json_t *queue;	/* packets that came, and that no statement has taken */
	json_t *latest; /* the last few that came */
	struct datagrams trace;
	size_t traced_bytes;
	struct connection *connections[CONNECTIONS_MAX];
	unsigned connection_count;
	struct connection *current;
	struct target target;
};

/* run.c */
int suite_open(struct suite *suite, uint16_t port);
/* Fails, and says why, if the cases were given up. */
int suite_check_reached(const struct suite *suite);
void run_case(struct suite *suite, struct outcome *outcome);
void outcome_free(struct outcome *outcome);
void run_log(const struct run *run, const char *what, const json_t *value);
/* Adds a line to what a failure shows. */
void run_note(struct run *run, const char *what, const json_t *value);

/* execute.c */
int run_block(struct run *run, const struct statement *block);
int run_check_deadline(const struct run *run);
/* The value of one of the statement's own keys. Without the key, `*value` is left alone. */
int run_option(struct run *run, const struct statement *statement, const char *key,
	       uint64_t *value);
/* Binds what a statement gives, also to `variable` if there is one, and makes its assertions. */
int run_give(struct run *run, const struct statement *statement, const char *variable,
	     json_t *value);

/* wire.c */
int wire_send(struct run *run, json_t *packet);
/* Queues what has come. */
int wire_receive(struct run *run);
/* The same, once there is more or the deadline has passed. Returns 1 if `other` is readable. */
int wire_wait(struct run *run, int other, uint64_t deadline);
int wire_sleep(struct run *run, uint64_t deadline);
/* Returns 1 once the target has answered an echo that no statement sees, or 0 at the timeout. */
int wire_barrier(struct run *run, uint64_t timeout);

/* ask.c */
typedef int ask_meanwhile(struct run *run, void *context);
/* `meanwhile` may be NULL. It is called whenever packets may have come. */
json_t *ask(struct run *run, const struct statement *statement, ask_meanwhile *meanwhile,
	    void *context);
int ask_require_ok(struct run *run, const json_t *reply);

/* sender.c */
/* The one with this number at our end, or else the current one, or NULL with an error. */
struct connection *connection_find(struct run *run, int64_t my_qpn);
/* A packet or, with `size`, a set. */
json_t *sender_build(struct run *run, struct connection *connection, const char *kind,
		     const json_t *fields);
/* Sends copies with these changes (or NULL), and returns them. */
json_t *sender_send(struct run *run, json_t *packets, const json_t *changes);
void sender_hear(struct run *run, const json_t *ack);
