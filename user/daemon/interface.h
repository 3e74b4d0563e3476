/* The interface that the daemon serves, kept in step with the kernel. */
#pragma once

#include <net/if.h>

#include "io/loop.h"
#include "io/netlink.h"

struct daemon;

struct interface {
	char name[IF_NAMESIZE];
	uint32_t index;
	struct link_info link;
	struct watch notice_watch;
	struct alarm check;
};

struct mtu_choice {
	uint32_t mtu; /* zero if not even the smallest fits */
	const char *reason;
};

int interface_find(struct daemon *daemon, const char *name);

/* Publishes the interface's addresses, now and whenever they change, and keeps paths current. */
int interface_follow(struct daemon *daemon);

/* The largest QP MTU that the link, the kernel and the settings allow. */
struct mtu_choice interface_mtu(const struct daemon *daemon, uint32_t ip_version);

void mtu_choice_limit(struct mtu_choice *choice, uint32_t mtu, const char *reason);
