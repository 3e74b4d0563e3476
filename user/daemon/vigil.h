/*
 * Notices that a peer has stopped answering TCP's keep-alives.
 *
 * The kernel would judge each connection alone. But it sends the keep-alives of thousands in one
 * tick, which overflows a NIC's ring, and the same ones can be lost time after time. So connections
 * between the same two addresses share a vigil, and an answer on one counts for all.
 */
#pragma once

#include <sys/queue.h>

#include "io/loop.h"
#include "proto/frame.h"

struct vigil_member;

struct vigil_ops {
	uint64_t (*heard_at)(struct vigil_member *member);
	/* The member has left by then. This may free it, but must not take another out. */
	void (*on_silence)(struct vigil_member *member);
};

struct vigil_member {
	LIST_ENTRY(vigil_member) link;
	const struct vigil_ops *ops;
	struct vigil *vigil; /* or NULL */
	uint64_t limit;
};

struct vigil {
	LIST_ENTRY(vigil) link;
	struct loop *loop;
	struct mrc_address local;
	struct mrc_address peer;
	LIST_HEAD(, vigil_member) members;
	uint64_t least_limit; /* no member's is shorter */
	struct alarm alarm;
	bool is_checking;
};

LIST_HEAD(vigil_list, vigil);

/* Takes the member out of any vigil that it was in. Returns false if there is no memory. */
bool vigil_join(struct vigil_list *list, struct loop *loop, const struct mrc_address *local,
		const struct mrc_address *peer, struct vigil_member *member);
void vigil_leave(struct vigil_member *member);

/* What its alarm does. Frees the vigil if no member is left. */
void vigil_check(struct vigil *vigil, uint64_t now);
