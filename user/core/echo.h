/* Echo requests and responses (§8.7.1). */
#pragma once

#include "core/device.h"

#define ECHO_HEADER_BYTES \
	((uint32_t)(MRC_HEADER_BYTES(MRC_HAS_CONTROL) + sizeof(struct mrc_echo_header)))

struct echo {
	uint32_t dest_qp;
	uint32_t source_qp;
	uint32_t timestamp;
	uint16_t identifier;
	uint16_t flow;
	uint16_t flows;
	uint16_t active_ports;
	uint8_t tag;
	uint8_t state; /* enum mroce_ping_state */
	const uint8_t *payload;
	uint32_t payload_length;
};

/* Returns whether it left. */
bool echo_request(struct device *device, const struct next_hop *next_hop, uint16_t source_port,
		  const struct echo *echo);

/* Sends the echoes that are due to the silent pairs of a QP. */
void echo_probe_pairs(struct endpoint *endpoint);

/* Takes the control packet that the device's receiver has just validated. */
void echo_take(struct device *device);
