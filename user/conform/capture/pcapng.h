/* Reads pcapng, since libpcap refuses a file whose interfaces are not all alike. */
#pragma once

#include <stdio.h>

#include "base/util.h"

#define PCAPNG_FIRST_BYTE 0x0a /* which begins no pcap file */

/* Zeroed, it needs only the file and its name. */
struct pcapng {
	FILE *file;
	const char *name;
	uint64_t frames;
	uint64_t time;	 /* of the last frame that had one */
	bool ends_early; /* in a partial block */
	bool has_section, is_big_endian;
	struct pcapng_interface *interfaces;
	size_t interface_count, interface_room;
	uint32_t type, length; /* of the current block, and of its body */
	uint8_t *body;
};

struct pcapng_frame {
	int link_type; /* one of libpcap's DLT_ values */
	uint64_t time; /* nanoseconds since 1970 */
	const uint8_t *bytes;
	uint32_t captured, length;
};

/* Returns 1 with a frame that lasts until the next call, 0 at the end, or a negative errno. */
int pcapng_next(struct pcapng *reader, struct pcapng_frame *frame);
/* Leaves the file open. */
void pcapng_free(struct pcapng *reader);
