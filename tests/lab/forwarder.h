/* The maps that the lab's forwarder shares with its control program. */
#ifndef LAB_FORWARDER_H
#define LAB_FORWARDER_H

#include <linux/if_ether.h>
#include <linux/types.h>

/* Ports are looked up by interface index, which must be below this. */
#define LAB_MAX_IFINDEX 256

/* A fault strikes when a random 32-bit number is below its threshold. This one always does. */
#define LAB_ALWAYS (1ULL << 32)

enum lab_fault {
	LAB_LOSS,
	LAB_DUPLICATE,
	LAB_CORRUPT,
	LAB_MARK,
	LAB_FAULTS
};

enum lab_count {
	LAB_FORWARDED,	/* sent on, not counting the extra copies */
	LAB_DROPPED,	/* by the loss fault */
	LAB_DUPLICATED, /* extra copies */
	LAB_CORRUPTED,
	LAB_MARKED,
	LAB_REFUSED, /* reached a gateway with some other destination MAC */
	LAB_COUNTS
};

/* What happens to the frames that arrive on one port. */
struct lab_port {
	__u32 peer;	    /* interface index of the way out; 0 if this is not a port */
	__u8 routed;	    /* act as a gateway, not as a wire */
	__u8 faulty;	    /* some threshold is not 0 */
	__u8 mac[ETH_ALEN]; /* the port's own */
	__u8 padding[4];
	__u64 threshold[LAB_FAULTS];
};

struct lab_counts {
	__u64 frames[LAB_COUNTS];
};

#endif
