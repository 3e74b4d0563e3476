/* All that mroce doctor can learn of a host and an interface without changing either. */
#pragma once

#include <jansson.h>

#include "io/drivers.h"
#include "io/vlan.h"

#define CAUSE_BYTES 256

enum program_owner {
	PROGRAM_NONE,
	PROGRAM_MROCE,
	PROGRAM_FOREIGN, /* or mroce's, of another version */
	PROGRAM_UNSEEN,	 /* this user may not look at it */
};

struct found_program {
	enum program_owner owner;
	uint32_t id;
	uint32_t link_id; /* zero unless a process holds it there by a BPF link */
	bool is_generic;
	char cause[CAUSE_BYTES]; /* if it is foreign */
};

struct veth_peer {
	char name[IF_NAMESIZE]; /* empty if it is not known */
	char netns[64];		/* as ip netns names it; empty for this one */
};

struct facts {
	struct link_info link;
	uint32_t address_count; /* without link-local ones */
	char master[IF_NAMESIZE];
	char vlan_obstacle[CAUSE_BYTES];
	char vlan_cure[sizeof(struct vlan_parent){0}.cure];

	/* Of the interface, or of its parent if it is a VLAN that XDP can serve. */
	struct link_info nic_link;
	struct nic nic;
	struct found_program program;
	struct veth_peer peer;
	enum answer hashes_ports[2]; /* of UDP, over IPv4 and IPv6 */
	bool merges_udp;

	bool may_use_xdp;
	char load_failure[CAUSE_BYTES];
	uint64_t lock_limit;
	uint64_t receive_buffer_limit;
	uint16_t port;
	bool is_tcp_port_taken;
	bool is_udp_port_taken;

	json_t *stats;	      /* of a daemon that answers, or NULL */
	const json_t *served; /* the interface's part of that, or NULL */
};

/* Errors: -ENODEV, others. Free them also after a failure. */
int facts_gather(struct facts *facts, const char *ifname, uint16_t port);
void facts_free(struct facts *facts);
