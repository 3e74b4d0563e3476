/* What a driver will do when it is asked for XDP, foreseen from a survey and a table. */
#pragma once

#include "io/nic.h"

enum answer {
	ANSWER_UNKNOWN,
	ANSWER_NO,
	ANSWER_YES,
};

struct forecast {
	enum answer answer;
	bool is_final; /* a no that is not worth putting to the driver, or not safe to */
	char reason[192];
	char cure[160]; /* a shell command that makes it a yes, or empty */
};

struct forecast driver_forecast_native(const struct nic *nic, uint32_t link_mtu);

/* Once the program runs in the driver. */
struct forecast driver_forecast_zero_copy(const struct nic *nic, uint32_t link_mtu);

/* The queues that there will be then. */
struct nic_queues driver_forecast_queues(const struct nic *nic);

/* How many of the channels that ethtool counts cannot be ones that the driver keeps for XDP_TX. */
uint32_t driver_sure_tx_queues(const char *driver, uint32_t channels, uint32_t cpus);
