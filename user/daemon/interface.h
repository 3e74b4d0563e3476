/* The interfaces that the daemon serves, each of which is a port (§7.5), kept in step with the
 * kernel. */
#pragma once

#include <net/if.h>

#include "abi/control.h"
#include "daemon/addresses.h"
#include "daemon/modes.h"
#include "daemon/sending.h"
#include "io/acceptor.h"
#include "io/port.h"
#include "io/program.h"

struct daemon;

enum interface_state {
	INTERFACE_READY,
	INTERFACE_DRAINED,
	INTERFACE_NO_CARRIER,
	INTERFACE_DOWN,
	INTERFACE_GONE,
	INTERFACE_FAILED, /* it is up, but its port cannot be used */
};

struct interface {
	struct daemon *daemon;
	char name[IF_NAMESIZE];
	uint32_t number; /* of its port: its place on the command line */
	uint32_t index;	 /* zero while it is gone */
	struct link_info link;
	bool is_drained;
	enum interface_state logged_state;
	struct mroce_port_info announced;
	uint64_t driver_rate;
	char failure[2 * MRC_MESSAGE_BYTES]; /* or empty */
	struct port port;	  /* open from when it is first seen up, until it goes or fails */
	struct interface *parent; /* under XDP, the link whose sockets a VLAN borrows */
	struct attachment attachment;
	struct binding binding;
	struct sending sending;
	struct acceptor peer_acceptors[2]; /* IPv4 and IPv6 */
	struct address_list addresses;
};

#define FOR_EACH_INTERFACE(each, daemon)               \
	for (__auto_type(each) = (daemon)->interfaces; \
	     (each) < (daemon)->interfaces + (daemon)->interface_count; (each)++)

/* The ports, and then the parents of VLANs that are not ports. */
#define FOR_EACH_LINK(each, daemon)                                                              \
	for (__auto_type(each) = (daemon)->interfaces;                                           \
	     (each) < (daemon)->interfaces + (daemon)->interface_count + (daemon)->parent_count; \
	     (each)++)

struct mtu_choice {
	uint32_t mtu; /* zero if not even the smallest fits */
	const char *reason;
};

struct interface_names {
	char text[MRC_MAX_PORTS * (IF_NAMESIZE + 2)];
};

int interfaces_find(struct daemon *daemon, const char *const *names, uint32_t count);

/* Starts to serve the ports that are open, and from then on follows links, addresses, routes and
 * neighbours. */
int interfaces_follow(struct daemon *daemon);

/* Stops or starts a port's transmitting. Enabling one that has failed tries it again. */
void interface_drain(struct interface *interface);
int interface_enable(struct interface *interface);

/* NULL if the daemon does not serve it. */
struct interface *interface_by_index(struct daemon *daemon, uint32_t ifindex);

/* Errors: -ENODEV. */
int interface_by_number(struct daemon *daemon, uint32_t number, struct interface **found);

/* Such as "eth0, eth1". */
struct interface_names interface_names(const struct daemon *daemon);

enum interface_state interface_state(const struct interface *interface);
const char *interface_state_name(const struct interface *interface);

/* False for a link that is kept only as the parent of VLANs. */
bool interface_is_port(const struct interface *interface);

/* Whether frames can pass, even if it is drained. */
bool interface_is_live(const struct interface *interface);

/* Zero if it is not known. */
uint64_t interface_rate(const struct interface *interface);

/* The largest QP MTU that the link, the kernel and the settings allow. */
struct mtu_choice interface_mtu(const struct interface *interface, uint32_t ip_version);

void mtu_choice_limit(struct mtu_choice *choice, uint32_t mtu, const char *reason);
