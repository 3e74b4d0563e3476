/* What the daemon needs in order to start, and what it keeps afterwards. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

/* Whom the daemon runs as after set-up. */
struct account {
	uid_t uid;
	gid_t gid;
};

struct privilege_needs {
	bool uses_xdp;
	uint16_t port;
};

/* By name or number; NULL is the user who started the daemon. */
int privilege_find_account(const char *user, struct account *account);

bool privilege_has(uint32_t capability);
bool privilege_allows_xdp(void);

/* Capabilities belong to a thread, so this must come before there is a second one. */
int privilege_drop(struct account account, struct privilege_needs needs);

struct privilege_text {
	char text[192];
};

/* The calling thread's user and capabilities. */
struct privilege_text privilege_describe(void);
