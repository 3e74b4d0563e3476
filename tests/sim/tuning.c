#include "tuning.h"

#include <inttypes.h>

#include "draw.h"
#include "report.h"

/* Whatever a controller does to the windows, nothing may break or hang. */
static void meddle(const struct mroce_controller_call *call)
{
	struct mroce_controller_controls *controls = call->controls;

	controls->increase = draw_below(3);
	controls->loss_decrease = draw_below(2);
	if (draw_percent(20))
		controls->window = draw_scaled(500) - 1;
	if (draw_percent(20))
		controls->flow_windows[draw_below(call->signals->flow_count)] =
			draw_scaled(300) - 1;
}

struct settings tuning_for_host(bool is_wide)
{
	static const struct mroce_controller code = {MROCE_CONTROLLER_VERSION, "meddle",
						     .run = meddle};
	static struct controller meddler = {.code = &code};
	struct settings settings = settings_defaults;

	settings.burst = DRAW_FROM(1, 4, 16, 16, MAX_BURST);
	settings.ack_backlog = DRAW_FROM(0, 1, 16);
	settings.source_ports = DRAW_FROM(2 * MRC_MAX_FLOWS, 256, 16384);
	settings.max_flow_window = is_wide ? MRC_WINDOW : DRAW_FROM(1, 2, 5, 16, 128, MRC_WINDOW);
	settings.fast_start_burst = is_wide ? MRC_WINDOW : DRAW_FROM(1, 8, 8, 64);
	settings.fast_start = !is_wide && draw_percent(70);
	settings.fast_start_idle = DRAW_FROM(0, 100 * MICROSECOND, SECOND);
	settings.initial_window = is_wide ? MAX_WINDOW : DRAW_FROM(1, 8, 32, MAX_WINDOW);
	settings.min_window = is_wide ? DRAW_FROM(1, MRC_WINDOW) : DRAW_FROM(1, 1, 4);
	settings.average_flow_window = DRAW_FROM(1, 2, 16);
	settings.quiet_delay = DRAW_FROM(0, 250 * MICROSECOND);
	settings.rate_headroom = DRAW_FROM(0, 2 * MILLISECOND);
	settings.rate_from_min_rtt = draw_percent(50);
	settings.max_rate = DRAW_FROM(0, 0, 0, GIGABIT);
	settings.repath_interval = DRAW_FROM(0, 100 * MICROSECOND, 50 * MILLISECOND);
	settings.port_debounce = DRAW_FROM(0, 100 * MICROSECOND, 5 * MILLISECOND);
	settings.port_probe_interval = DRAW_FROM(50 * MICROSECOND, 10 * MILLISECOND);
	settings.controller = !is_wide && draw_percent(15) ? &meddler : NULL;
	settings.controller_interval = DRAW_FROM(0, 100 * MICROSECOND);
	settings.initial_rtt = DRAW_FROM(20 * MICROSECOND, 200 * MICROSECOND, MILLISECOND);
	settings.rto_burst = DRAW_FROM(1, 2, 2, 16);
	settings.linear_timeouts = DRAW_FROM(0, 2, 5);
	settings.max_ack_age = DRAW_FROM(4, 64, 64);
	settings.hrnr_backoff = DRAW_FROM(0, 2, 5, 10);
	return settings;
}

struct host_timing tuning_timing(uint64_t link_delay, uint64_t calm_at)
{
	struct host_timing timing = {.calm_at = calm_at};

	timing.frame_time = DRAW_FROM(200, 200, 1000);
	timing.longest_wake = (uint32_t)DRAW_FROM(0, 500, 2 * link_delay);
	timing.longest_copy = (uint32_t)DRAW_FROM(1, 2000, 20 * link_delay);
	timing.stall_chance = (uint32_t)DRAW_FROM(0, 0, 30);
	timing.longest_stall = (uint32_t)(100 * link_delay);
	timing.refusal_chance = (uint32_t)DRAW_FROM(0, 0, 0, 50);
	return timing;
}

static uint16_t draw_first_number(void)
{
	uint32_t kind = draw_below(4);

	if (kind == 0)
		return (uint16_t)draw_bits();
	return (uint16_t)((kind == 1 ? 0x8001 : 1) - draw_scaled(64));
}

void tuning_sequences(struct mroce_sequence *one, struct mroce_sequence *other)
{
	one->send_msn = other->receive_msn = draw_first_number();
	one->send_csn = other->receive_csn = draw_first_number();
	other->send_msn = one->receive_msn = draw_first_number();
	other->send_csn = one->receive_csn = draw_first_number();
}

static void draw_settings(struct side *side)
{
	struct settings *settings = &side->settings;

	*settings = client_host(&side->app->client)->settings;
	settings->sack = draw_percent(75);
	settings->sack_delay = DRAW_FROM(0, 0, FRACTION_ONE / 4, FRACTION_ONE);
	settings->tail_probe = DRAW_FROM(0, 1, 2);
	settings->min_rto = DRAW_FROM(10, 200, 200) * MICROSECOND;
	settings->entropy_timeouts = DRAW_FROM(0, 0, 3);
	settings->port_timeouts = DRAW_FROM(0, 0, 2);
	settings->borrow_paths = draw_percent(70);
	settings->rnr_backoff = DRAW_FROM(0, 1, 4, 4, 9);
	settings->max_reads = DRAW_FROM(1, 2, 4, 64, 1024);
	settings->max_served_reads = DRAW_FROM(1, 2, 4, 256, 1024);
	settings->send_last = draw_percent(70);
	side->terms.rx_flows = (uint16_t)DRAW_FROM(1, 3, MRC_MAX_FLOWS, MRC_MAX_FLOWS);
}

static void draw_terms(struct side *side, bool is_wide)
{
	const struct side *peer = side->peer;
	struct endpoint_terms *terms = &side->terms;

	terms->peer_number = peer->number;
	terms->mtu = side->connection->mtu;
	terms->tx_flows =
		(uint16_t)(is_wide ? DRAW_FROM(1, 1, 2) : DRAW_FROM(1, 2, 4, 8, MRC_MAX_FLOWS));
	if (draw_percent(40))
		side->first_fsn =
			(uint16_t)(DRAW_FROM(0, 0, 0x8000) - draw_scaled(is_wide ? 600 : 32));
	terms->port_seed = (uint32_t)draw_bits();
	terms->answers_echoes = draw_percent(70);
	terms->entropy = (uint16_t)draw_bits();
	terms->limits.message_window = draw_percent(85) ? MRC_MESSAGE_WINDOW : draw_scaled(16);
	/* Otherwise it was connected by hand, and misjudges its peer. */
	if (draw_percent(70))
		terms->tx_flows = MIN(terms->tx_flows, peer->terms.rx_flows);
	terms->limits.reads = draw_percent(75) ? (uint32_t)peer->settings.max_served_reads : 1024;
	terms->exact_sends = peer->settings.send_last && draw_percent(80);
	TRACE("qp %u: mtu %u, flows %u out %u in, window %" PRIu64 ", sack %" PRIu64
	      ", reads %" PRIu64 " of %u, serves %" PRIu64 ", farewell %u, looped %u",
	      side->number, terms->mtu, terms->tx_flows, terms->rx_flows,
	      side->settings.max_flow_window, side->settings.sack, side->settings.max_reads,
	      terms->limits.reads, side->settings.max_served_reads, terms->has_farewell,
	      side->connection->is_looped);
}

void tuning_for_connection(struct connection *connection, bool is_wide)
{
	struct side *sides = connection->sides;

	sides[0].terms.has_farewell = sides[1].terms.has_farewell = draw_percent(60);
	tuning_sequences(&sides[0].terms.sequence, &sides[1].terms.sequence);
	for (uint32_t i = 0; i < 2; i++)
		draw_settings(&sides[i]);
	for (uint32_t i = 0; i < 2; i++)
		draw_terms(&sides[i], is_wide);
}

void tuning_make_impatient(struct connection *connection)
{
	struct settings *settings = &connection->sides[draw_below(2)].settings;
	uint64_t limit = draw_scaled(1000) * connection->world->delay;

	if (draw_percent(50))
		settings->work_timeout = limit;
	else
		settings->rnr_timeout = limit;
	connection->is_impatient = true;
}
