#include "cli/doctor/outlook.h"

#include <stdio.h>
#include <string.h>

#include "cli/fields.h"
#include "core/datagram.h"
#include "io/xdp_size.h"

static const char *find_obstacle(const struct facts *facts)
{
	if (!facts->link.is_ethernet)
		return "it is not an Ethernet interface";
	if (!facts->may_use_xdp)
		return "this user may not use XDP";
	return *facts->vlan_obstacle ? facts->vlan_obstacle : NULL;
}

static struct forecast forecast_native(const struct facts *facts)
{
	const struct nic *nic = &facts->nic;
	const struct found_program *program = &facts->program;

	if (program->owner != PROGRAM_MROCE && !json_object_get(facts->served, "program_id"))
		return driver_forecast_native(nic, facts->nic_link.mtu);
	return (struct forecast){program->is_generic ? ANSWER_NO : ANSWER_YES,
				 .reason = "as it was attached"};
}

static struct forecast forecast_zero_copy(const struct facts *facts, enum answer native)
{
	struct forecast forecast = driver_forecast_zero_copy(&facts->nic, facts->nic_link.mtu);

	if (native == ANSWER_NO)
		return (struct forecast){ANSWER_NO, .reason = "zero-copy needs native XDP"};
	if (native == ANSWER_UNKNOWN && forecast.answer == ANSWER_YES)
		return (struct forecast){ANSWER_UNKNOWN, .reason = "zero-copy needs native XDP"};
	return forecast;
}

struct outlook outlook_of(const struct facts *facts)
{
	const char *obstacle = find_obstacle(facts);
	struct outlook outlook = {
		.uses_xdp = !obstacle,
		.could_use_xdp =
			facts->link.is_ethernet && (!*facts->vlan_obstacle || *facts->vlan_cure),
		.datapath_reason =
			obstacle ? obstacle : "the interface and the privileges allow it",
		.native = forecast_native(facts),
		.queues = facts->nic.queues,
	};

	if (facts->served) {
		outlook.uses_xdp = !strcmp(text_of(facts->stats, "datapath"), "xdp");
		outlook.datapath_reason = text_of(facts->stats, "datapath_reason");
	}
	outlook.zero_copy = forecast_zero_copy(facts, outlook.native.answer);
	if (outlook.native.answer == ANSWER_YES && !facts->program.id)
		outlook.queues = driver_forecast_queues(&facts->nic);

	struct xsk_options options = xdp_size_options(&facts->nic, facts->nic_link.mtu,
						      outlook.zero_copy.answer != ANSWER_NO);

	outlook.max_queues = xdp_size_max_queues(&options);
	outlook.locked_bytes = outlook.queues.rx * xsk_locked_bytes(&options);
	return outlook;
}

uint32_t outlook_qp_mtu(const struct facts *facts, bool uses_xdp, uint32_t ip_version)
{
	uint32_t room = uses_xdp && !facts->nic.has_multi_buffer
				? XSK_MAX_LINEAR_FRAME - XSK_LINK_HEADER
				: UINT32_MAX;

	return datagram_largest_mtu(MIN(facts->link.mtu, room), ip_version);
}

static void describe_mtu(json_t *keys, const struct facts *facts, bool uses_xdp)
{
	uint32_t mtu = outlook_qp_mtu(facts, uses_xdp, 4);
	const char *reason = mtu == MRC_MAX_MTU ? "the largest there is" : "the link's MTU";

	if (mtu < outlook_qp_mtu(facts, false, 4))
		reason = "AF_XDP has no multi-buffer before Linux 6.6";
	json_object_update_new(keys, json_pack("{s:i, s:s, s:i}", "max_qp_mtu", mtu,
					       "max_qp_mtu_reason", reason, "max_qp_mtu_ipv6",
					       outlook_qp_mtu(facts, uses_xdp, 6)));
}

static const char *name_mode(enum answer answer, const char *yes, const char *no)
{
	if (answer == ANSWER_UNKNOWN)
		return "unknown";
	return answer == ANSWER_YES ? yes : no;
}

static json_t *describe_xdp(const struct facts *facts, const struct outlook *outlook)
{
	json_t *keys = json_pack("{s:s, s:s, s:s, s:s, s:i, s:i, s:I}", "xdp_mode",
				 name_mode(outlook->native.answer, "native", "generic"),
				 "xdp_mode_reason", outlook->native.reason, "af_xdp_mode",
				 name_mode(outlook->zero_copy.answer, "zero-copy", "copy"),
				 "af_xdp_mode_reason", outlook->zero_copy.reason, "queues",
				 outlook->queues.rx, "tx_queues", outlook->queues.tx,
				 "locked_bytes", (json_int_t)outlook->locked_bytes);

	describe_mtu(keys, facts, true);
	return keys;
}

json_t *outlook_describe(const struct facts *facts, const struct outlook *outlook)
{
	json_t *keys = json_pack("{s:s, s:o, s:i}", "datapath", outlook->uses_xdp ? "xdp" : "udp",
				 "datapath_reason", json_line(outlook->datapath_reason), "link_mtu",
				 facts->link.mtu);

	if (outlook->uses_xdp)
		json_object_update_new(keys, describe_xdp(facts, outlook));
	else
		describe_mtu(keys, facts, false);
	if (!outlook->uses_xdp && outlook->could_use_xdp)
		json_object_set_new(keys, "with_xdp", describe_xdp(facts, outlook));
	json_object_update_existing(keys, (json_t *)facts->served);
	return keys;
}
