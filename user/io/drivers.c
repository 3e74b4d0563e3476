#include "io/drivers.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "io/xsk.h"

#define STANDARD_MTU 1500
/* What is left of a page of 4 KiB after XDP's room at both ends, and the Ethernet framing. */
#define PAGE_MTU 3498

enum trait {
	/* What it has in Linux 6.1 and 6.2, which cannot be asked. */
	HAS_XDP = 1 << 0,
	HAS_MULTI_BUFFER = 1 << 1,
	HAS_ZERO_COPY = 1 << 2,

	NEEDS_HALF_ITS_QUEUES = 1 << 3,
	REFUSES_LRO = 1 << 4,
	REFUSES_HARDWARE_GRO = 1 << 5,
	ADDS_QUEUE_PER_CPU = 1 << 6,
	DROPS_LONG_FRAMES = 1 << 7, /* anybody's, where another would refuse the program */
	LACKS_REDIRECT = 1 << 8,    /* in Linux 6.1 and 6.2 */
};

struct driver {
	const char *name;
	uint32_t single_buffer_mtu; /* with pages of 4 KiB */
	uint32_t traits;
};

static const struct driver drivers[] = {
	{"802.1Q VLAN Support", 0, 0},
	{"bnxt_en", PAGE_MTU, HAS_XDP | HAS_MULTI_BUFFER},
	{"bridge", 0, 0},
	{"dummy", 0, 0},
	{"e1000", 0, 0},
	{"e1000e", 0, 0},
	{"ena", PAGE_MTU, HAS_XDP | NEEDS_HALF_ITS_QUEUES},
	{"gve", 2032, NEEDS_HALF_ITS_QUEUES | REFUSES_LRO},
	{"hv_netvsc", 3506, HAS_XDP | REFUSES_LRO},
	{"i40e", 3046, HAS_XDP | HAS_ZERO_COPY},
	{"ice", 3046, HAS_XDP | HAS_ZERO_COPY},
	{"igb", 3046, HAS_XDP},
	{"igc", STANDARD_MTU, HAS_XDP | HAS_ZERO_COPY},
	{"ixgbe", 3050, HAS_XDP | HAS_ZERO_COPY | REFUSES_LRO},
	{"ixgbevf", 0, HAS_XDP | LACKS_REDIRECT},
	{"macvlan", 0, 0},
	{"mlx5_core", PAGE_MTU, HAS_XDP | HAS_ZERO_COPY | REFUSES_LRO | REFUSES_HARDWARE_GRO},
	{"nfp", 0, HAS_XDP | LACKS_REDIRECT},
	{"nfp_netvf", 0, HAS_XDP | LACKS_REDIRECT},
	{"nicvf", 0, HAS_XDP | LACKS_REDIRECT},
	{"veth", PAGE_MTU, HAS_XDP | HAS_MULTI_BUFFER},
	{"virtio_net", 3506, HAS_XDP | ADDS_QUEUE_PER_CPU | DROPS_LONG_FRAMES},
};

/* One that is not in the table has no name. */
static struct driver find_driver(const char *name)
{
	for (size_t i = 0; i < ARRAY_LENGTH(drivers); i++) {
		if (!strcmp(drivers[i].name, name))
			return drivers[i];
	}
	return (struct driver){0};
}

static struct driver driver_of(const struct nic *nic)
{
	return find_driver(nic->driver);
}

static bool has(const struct nic *nic, enum nic_xdp_feature feature, enum trait trait)
{
	return nic->tells_features ? nic->features & feature : driver_of(nic).traits & trait;
}

/* Such a driver takes the program, and then drops every frame that is meant for the daemon. */
static bool lacks_redirect(const struct nic *nic)
{
	return nic->tells_features ? !(nic->features & NIC_XDP_REDIRECT)
				   : driver_of(nic).traits & LACKS_REDIRECT;
}

static struct forecast say(enum answer answer, const char *reason)
{
	struct forecast forecast = {.answer = answer};

	snprintf(forecast.reason, sizeof(forecast.reason), "%s", reason);
	return forecast;
}

PRINTF_LIKE(4)
static void append(char *text, size_t bytes, const char *joint, const char *format, ...)
{
	size_t length = strlen(text);
	va_list arguments;

	snprintf(text + length, bytes - length, "%s", length ? joint : "");
	length = strlen(text);
	va_start(arguments, format);
	vsnprintf(text + length, bytes - length, format, arguments);
	va_end(arguments);
}

#define OBJECT(forecast, ...) \
	append((forecast)->reason, sizeof((forecast)->reason), ", and ", __VA_ARGS__)
#define ADVISE(forecast, ...) \
	append((forecast)->cure, sizeof((forecast)->cure), " && ", __VA_ARGS__)

static void check_queues(const struct nic *nic, struct forecast *forecast)
{
	const struct ethtool_channels *channels = &nic->channels;
	uint32_t half = (channels->max_combined ? channels->max_combined : channels->max_tx) / 2;
	bool is_combined = channels->combined_count;

	if (!(driver_of(nic).traits & NEEDS_HALF_ITS_QUEUES) ||
	    (is_combined ? channels->combined_count <= half
			 : channels->tx_count <= half && channels->rx_count == channels->tx_count))
		return;
	OBJECT(forecast, "the driver needs half of its queues free");
	if (half && is_combined)
		ADVISE(forecast, "ethtool -L %s combined %u", nic->name, half);
	else if (half)
		ADVISE(forecast, "ethtool -L %s rx %u tx %u", nic->name, half, half);
}

static void check_offloads(const struct nic *nic, struct forecast *forecast)
{
	if (nic->has_lro && driver_of(nic).traits & REFUSES_LRO) {
		OBJECT(forecast, "LRO is on");
		ADVISE(forecast, "ethtool -K %s lro off", nic->name);
	}
	if (nic->has_hardware_gro && driver_of(nic).traits & REFUSES_HARDWARE_GRO) {
		OBJECT(forecast, "hardware GRO is on");
		ADVISE(forecast, "ethtool -K %s rx-gro-hw off", nic->name);
	}
}

/* Returns whether the driver's limit is known. */
static bool check_mtu(const struct nic *nic, uint32_t link_mtu, struct forecast *forecast)
{
	struct driver driver = driver_of(nic);

	if (link_mtu <= STANDARD_MTU || has(nic, NIC_XDP_MULTI_BUFFER, HAS_MULTI_BUFFER))
		return true;
	if (!driver.single_buffer_mtu || nic->page_bytes != 4 * KIB)
		return false;
	if (link_mtu > driver.single_buffer_mtu) {
		OBJECT(forecast, "the driver's XDP takes an MTU of %u at most",
		       driver.single_buffer_mtu);
		ADVISE(forecast, "ip link set dev %s mtu %u", nic->name, driver.single_buffer_mtu);
		forecast->is_final = driver.traits & DROPS_LONG_FRAMES;
	}
	return true;
}

struct forecast driver_forecast_native(const struct nic *nic, uint32_t link_mtu)
{
	struct driver driver = driver_of(nic);
	struct forecast forecast = {.answer = ANSWER_NO};

	if (!nic->tells_features && !driver.name)
		return say(ANSWER_UNKNOWN, "Linux tells what a driver can do only from 6.3");
	check_queues(nic, &forecast);
	/* ENA denies that it has XDP for as long as it uses too many queues. */
	if (!has(nic, NIC_XDP_BASIC, HAS_XDP) && !(*forecast.reason && driver.traits & HAS_XDP))
		return say(ANSWER_NO, "the driver offers no XDP");
	if (has(nic, NIC_XDP_BASIC, HAS_XDP) && lacks_redirect(nic)) {
		forecast = say(ANSWER_NO, "the driver's XDP cannot pass frames to AF_XDP");
		forecast.is_final = true;
		return forecast;
	}
	check_offloads(nic, &forecast);

	bool is_sure = check_mtu(nic, link_mtu, &forecast);

	if (*forecast.reason)
		return forecast;
	return is_sure ? say(ANSWER_YES, "the driver supports it")
		       : say(ANSWER_UNKNOWN,
			     "the driver has XDP, but does not tell up to which MTU");
}

/*
 * CVE-2024-26611: the kernel crashes when XDP shrinks a zero-copy frame of several buffers, which
 * is how such a frame becomes its acknowledgment.
 */
static bool crashes_on_shrinking(const struct nic *nic)
{
	return (nic->kernel == LINUX(6, 6) && nic->kernel_patch < 15) ||
	       (nic->kernel == LINUX(6, 7) && nic->kernel_patch < 3);
}

struct forecast driver_forecast_zero_copy(const struct nic *nic, uint32_t link_mtu)
{
	struct driver driver = driver_of(nic);
	struct forecast forecast;

	if (!nic->tells_features && !driver.name)
		return say(ANSWER_UNKNOWN, "Linux tells what a driver can do only from 6.3");
	if (!has(nic, NIC_XDP_ZERO_COPY, HAS_ZERO_COPY)) {
		forecast = say(ANSWER_NO, "the driver offers no zero-copy");
		forecast.is_final = nic->tells_features;
		return forecast;
	}
	if (xsk_max_frame(link_mtu, true) == XSK_MAX_LINEAR_FRAME)
		return say(ANSWER_YES, "the driver supports it");
	if (!nic->has_multi_buffer || nic->zero_copy_buffers <= 1)
		forecast =
			say(ANSWER_NO, "the driver's zero-copy takes no frame of several buffers");
	else if (crashes_on_shrinking(nic))
		forecast = say(
			ANSWER_NO,
			"zero-copy frames of several buffers crash Linux before 6.6.15 and 6.7.3");
	else
		return say(ANSWER_YES, "the driver supports it");
	forecast.is_final = true;
	ADVISE(&forecast, "ip link set dev %s mtu %u", nic->name,
	       driver.single_buffer_mtu ? driver.single_buffer_mtu : PAGE_MTU);
	return forecast;
}

struct nic_queues driver_forecast_queues(const struct nic *nic)
{
	struct nic_queues queues = nic->queues;

	if (driver_of(nic).traits & ADDS_QUEUE_PER_CPU &&
	    queues.rx + nic->cpus <= nic->channels.max_combined)
		queues.rx += nic->cpus;
	return queues;
}

uint32_t driver_sure_tx_queues(const char *driver, uint32_t channels, uint32_t cpus)
{
	return find_driver(driver).traits & ADDS_QUEUE_PER_CPU && channels > cpus ? channels - cpus
										  : channels;
}
