#include "core/window.h"

void window_init(struct window *window, const struct settings *settings, uint32_t flows)
{
	uint32_t each = (uint32_t)MIN(settings->initial_flow_window, settings->max_flow_window);

	*window = (struct window){.settings = settings, .total = flows * each, .flows = flows};
	for (uint32_t i = 0; i < flows; i++)
		window->flow[i] = (uint16_t)each;
}

void window_grow(struct window *window, uint32_t flow, uint32_t packets)
{
	uint64_t increase = MIN(window->settings->window_increase, window->total);

	/* Rounded up, so that three thirds make a packet (§6.1.1). */
	window->fraction += (int64_t)howmany(packets * increase * FRACTION_ONE, window->total);
	while (window->fraction >= FRACTION_ONE &&
	       window->flow[flow] < window->settings->max_flow_window) {
		window->fraction -= FRACTION_ONE;
		window->flow[flow]++;
		window->total++;
	}
	/* A flow at its maximum leaves one increase for another to claim, but builds up no more. */
	window->fraction = MIN(window->fraction, FRACTION_ONE);
}

static uint32_t widest_flow(const struct window *window)
{
	uint32_t widest = 0;

	for (uint32_t i = 1; i < window->flows; i++) {
		if (window->flow[i] > window->flow[widest])
			widest = i;
	}
	return widest;
}

/* The congested flow pays, or the widest one once that is down to a single packet. */
static void shrink(struct window *window, uint32_t flow, uint64_t amount)
{
	window->fraction -= (int64_t)amount;
	while (window->fraction < 0 && window->total > window->flows) {
		bool can_pay = flow < window->flows && window->flow[flow] > 1;

		window->flow[can_pay ? flow : widest_flow(window)]--;
		window->total--;
		window->fraction += FRACTION_ONE;
	}
	window->fraction = MAX(window->fraction, 0);
}

void window_on_marks(struct window *window, uint32_t flow, uint32_t marks)
{
	shrink(window, flow, marks * window->settings->ce_decrease);
}

void window_on_losses(struct window *window, uint32_t flow, uint32_t losses)
{
	shrink(window, flow, losses * window->settings->loss_decrease);
}

void window_limit_flows(struct window *window, uint32_t flows)
{
	while (window->flows > flows)
		window->total -= window->flow[--window->flows];
}
