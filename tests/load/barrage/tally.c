#include <stdio.h>

#include "barrage.h"

enum fate_flag {
	/* No packet is counted under two of these. NAKs are left out, since some are repeated. */
	IS_FINAL = 1 << 0,
	IS_EXPECTED = 1 << 1,
};

static const struct fate {
	const char *counter;
	uint32_t flags;
} fates[] = {
	{"rx_data", IS_FINAL | IS_EXPECTED},
	{"rx_refused", IS_FINAL | IS_EXPECTED},
	{"rx_duplicate", IS_FINAL | IS_EXPECTED},
	{"rx_out_of_window", IS_FINAL | IS_EXPECTED},
	{"rx_out_of_order", IS_EXPECTED},
	{"rx_ce_marked", IS_EXPECTED},
	{"reads_served", IS_EXPECTED},
	{"atomics_executed", IS_EXPECTED},
	{"echoes_answered", IS_FINAL | IS_EXPECTED},
	{"naks_sent_flow", IS_EXPECTED},
	{"naks_sent_invalid", IS_EXPECTED},
	{"naks_sent_access", IS_EXPECTED},
	{"naks_sent_operational", IS_EXPECTED},
	{"acks_received", IS_FINAL | IS_EXPECTED},
	{"brnrs_received", IS_EXPECTED},
	{"hrnrs_received", IS_FINAL | IS_EXPECTED},
	{"naks_received", IS_FINAL | IS_EXPECTED},
	{"rnr_cancels_received", IS_FINAL},
	{"drop_bad_length", IS_FINAL | IS_EXPECTED},
	{"drop_bad_crc", IS_FINAL | IS_EXPECTED},
	{"drop_bad_transport", IS_FINAL | IS_EXPECTED},
	{"drop_bad_version", IS_FINAL | IS_EXPECTED},
	{"drop_unknown_qp", IS_FINAL | IS_EXPECTED},
	{"drop_bad_source_qp", IS_FINAL | IS_EXPECTED},
	{"drop_bad_flow", IS_FINAL | IS_EXPECTED},
	{"drop_unexpected", IS_FINAL | IS_EXPECTED},
	{"drop_ack_stale", IS_FINAL | IS_EXPECTED},
	{"drop_ack_unsent_fsn", IS_FINAL | IS_EXPECTED},
	{"drop_ack_unsent_msn", IS_FINAL | IS_EXPECTED},
	{"drop_ack_bad_max", IS_FINAL | IS_EXPECTED},
	{"drop_ack_too_old", IS_FINAL | IS_EXPECTED},
	{"tag_errors", IS_EXPECTED},
	{"qp_errors", IS_EXPECTED},
};

static struct mroce_context *target_context;
static struct mroce_context *peer_context;

void tally_open(struct mroce_context *target, struct mroce_context *peer)
{
	target_context = target;
	peer_context = peer;
}

static json_t *read_stats(struct mroce_context *context)
{
	char *text;

	must(mroce_context_stats(context, NULL, &text));

	json_t *stats = json_loads(text, 0, NULL);

	free(text);
	return stats;
}

/* Of XDP and the daemon together. */
static json_int_t counter(const json_t *stats, const char *name)
{
	static const char *const suffixes[] = {"", "_kernel", "_daemon"};
	json_int_t sum = 0;

	for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
		char key[64];

		snprintf(key, sizeof(key), "%s%s", name, suffixes[i]);
		sum += json_integer_value(json_object_get(json_object_get(stats, "counters"), key));
	}
	return sum;
}

/* The peer is asked after the target, so that nothing of its own counts as the barrage's. */
static uint64_t arrived(const json_t *stats)
{
	json_t *peer = read_stats(peer_context);
	json_int_t sum = -counter(peer, "tx_data") - counter(peer, "acks_sent") -
			 counter(peer, "rnr_cancels_sent") - (json_int_t)wire_fences();

	json_decref(peer);
	for (const struct fate *fate = fates; fate < fates + ARRAY_LENGTH(fates); fate++)
		sum += fate->flags & IS_FINAL ? counter(stats, fate->counter) : 0;
	return (uint64_t)MAX(sum, 0);
}

json_t *tally_take(void)
{
	json_t *stats = read_stats(target_context);
	json_t *met = json_pack("{s:I, s:I, s:I, s:I, s:I, s:I}", "qps_renewed",
				(json_int_t)victim_counts.renewals, "mapped_ranges_written",
				(json_int_t)arena_writes(MAPPED), "ordinary_ranges_written",
				(json_int_t)arena_writes(ORDINARY), "receives_completed",
				(json_int_t)victim_counts.receives, "reads_completed",
				(json_int_t)victim_counts.reads, "atomics_completed",
				(json_int_t)victim_counts.atomics);

	for (const struct fate *fate = fates; fate < fates + ARRAY_LENGTH(fates); fate++) {
		if (fate->flags & IS_EXPECTED)
			json_object_set_new(met, fate->counter,
					    json_integer(counter(stats, fate->counter)));
	}

	json_t *tally = json_pack(
		"{s:O, s:I, s:I, s:o}", "datapath", json_object_get(stats, "datapath"), "sent",
		(json_int_t)wire_sent(), "arrived", (json_int_t)arrived(stats), "met", met);

	json_decref(stats);
	if (!tally)
		errx(1, "cannot read the daemon's counters");
	return tally;
}

const char *tally_find_unmet(json_t *tally)
{
	const char *name;
	json_t *count;

	json_object_foreach(json_object_get(tally, "met"), name, count) {
		if (!json_integer_value(count))
			return name;
	}
	return NULL;
}
