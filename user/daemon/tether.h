/*
 * The messages between two daemons about one pair of QPs, over a TCP connection.
 *
 * Between hosts with several ports, that connection must not take the QPs with it when its plane
 * fails. So whichever end finds it broken dials over the next pair of ports and shows the token
 * that the two share. Both then repeat all that they have said, and drop what they have heard
 * before. The peer is lost only if it does not know the token, or if the QP gets no acknowledgments
 * while every pair refuses or none answers for long.
 */
#pragma once

#include "daemon/legs.h"

struct tether;

/* What the QP's own packets have shown. */
struct tether_hints {
	uint64_t sound_pairs; /* a bit for each */
	uint64_t answered_at; /* when the latest packet that was acknowledged had left */
};

/* All but the last may close and free the tether. */
struct tether_ops {
	void (*on_dialled)(struct tether *tether);
	void (*on_message)(struct tether *tether, const struct handshake *message);
	/* With the socket's error, or -EPROTO and a message. */
	void (*on_broken)(struct tether *tether, int error);
	struct tether_hints (*get_hints)(struct tether *tether);
};

enum tether_state {
	TETHER_DIALLING,
	TETHER_HELD,
	TETHER_BROKEN,	   /* waiting to dial again */
	TETHER_REDIALLING, /* waiting for TCP */
	TETHER_RESUMING,   /* and then for the peer's RESUME */
};

/* What it takes to resume. */
struct lifeline {
	struct legs *legs;
	uint8_t token[HANDSHAKE_TOKEN_BYTES];
	bool has_priority; /* if both ends dial at once */
	bool is_hastened;
	uint64_t patience;

	uint8_t (*said)[HANDSHAKE_BYTES];
	uint16_t said_count;
	uint16_t heard_count;

	uint32_t pair; /* the one that was last dialled over */
	/* This round of the pairs, with a bit for each. */
	uint64_t round_began_at;
	uint64_t untried;
	uint64_t unrefused;
	int cause;
	uint64_t alive_at; /* when it broke, or when the QP last showed the peer to be there */
	bool was_refused;  /* since it broke */
	uint32_t resumptions;
};

struct tether {
	const struct tether_ops *ops;
	struct daemon *daemon;
	struct watch watch;
	struct alarm alarm;
	struct vigil_member member;
	enum tether_state state;
	struct lifeline *lifeline; /* or NULL */
	uint32_t received;
	uint8_t bytes[HANDSHAKE_BYTES];
};

void tether_init(struct tether *tether, struct daemon *daemon, const struct tether_ops *ops);
void tether_close(struct tether *tether);

/* Each drops any connection that it had. Dialling returns the socket's error, and sets no message.
 */
int tether_dial(struct tether *tether, const struct mrc_address *source,
		const struct mrc_address *peer, struct tcp_service service);
int tether_take(struct tether *tether, int fd);

/* It breaks once the peer has answered no connection between its two addresses for this long. */
void tether_set_silence_limit(struct tether *tether, uint64_t limit);

/* A failure shows later, as a break. */
void tether_send(struct tether *tether, const struct handshake *message);

/*
 * From now on it resumes over these pairs, and tries to for `patience`. The ends differ in
 * `has_priority`. Without the memory for that, it stays as it is.
 */
void tether_secure(struct tether *tether, struct legs *legs, const uint8_t *token,
		   bool has_priority, uint64_t patience);

/* Once both ends are secured, a short silence is reason enough to try another pair. */
void tether_hasten(struct tether *tether);

bool tether_has_token(const struct tether *tether, const uint8_t *token);

/* Goes on over the connection of `caller`, which has shown the token. False if its own call is to
 * win. */
bool tether_resume(struct tether *tether, struct tether *caller);
