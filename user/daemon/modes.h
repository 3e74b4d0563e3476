/* Getting the best XDP and AF_XDP modes that an interface has, or those that were asked for. */
#pragma once

#include "io/drivers.h"
#include "io/xdp_port.h"

struct daemon;
struct interface;

enum mode {
	MODE_AUTO,
	MODE_FAST, /* native XDP, or zero-copy AF_XDP */
	MODE_SLOW, /* generic XDP, or copy mode */
};

/* A mode that is named is no fallback, and has none. */
struct modes {
	enum mode xdp;
	enum mode af_xdp;
	enum xdp_transmit transmit;
	bool is_strict;
};

/* What an interface's sockets were last opened for, whether or not that worked. */
struct binding {
	struct nic_queues queues;
	uint32_t link_mtu; /* zero if they have not been, since the program was attached */
	char mode_reason[sizeof(struct forecast)];
};

int modes_parse_xdp(const char *name, struct modes *modes);
int modes_parse_af_xdp(const char *name, struct modes *modes);

/* Refuses modes that exclude each other. */
int modes_check(const struct modes *modes);

/* Leaves a program that is attached as it is, since attaching resets many a NIC. */
int modes_attach(struct daemon *daemon, struct interface *interface);

/*
 * Opens the port of an interface that has the program. It happens again after a change of MTU or
 * queues, so the daemon must keep CAP_NET_RAW for the sockets, CAP_IPC_LOCK for their memory and
 * CAP_NET_ADMIN for their send buffers. modes_attach(), for an interface that comes back, needs
 * CAP_NET_ADMIN too.
 */
int modes_bind(struct daemon *daemon, struct interface *interface);

/* Whether the interface has changed so that binding again would give another result. */
bool modes_are_outdated(const struct interface *interface);
