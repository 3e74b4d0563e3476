/* Finds the UDP datagram in a captured frame. */
#pragma once

#include "conform/codec/frame.h"

struct captured {
	struct codec_datagram datagram; /* `length` is that on the wire */
	uint32_t captured;		/* how many of its bytes are at hand */
	const uint8_t *udp_header;
	bool is_outgoing;      /* from the capturing host, whose NIC may yet fill in the checksum */
	bool is_source_routed; /* the checksum is for another destination */
	bool is_fragment;
};

/* `type` is one of libpcap's DLT_ values. */
bool link_is_supported(int type);
/* Returns false if the frame shows no UDP header. Sets `is_fragment` either way. */
bool link_unwrap(int type, const uint8_t *frame, uint32_t captured, uint32_t length,
		 struct captured *found);
