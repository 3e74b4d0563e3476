#include "core/sender.h"

/* So that the repairs double in each round trip, once they get through. */
#define TURNS_PER_ANSWER 2

uint64_t outage_delay_timeout(struct sender *sender, uint32_t number, uint64_t now)
{
	struct outage *outage = &sender->outage;

	outage->waiting &= ~mrc_bit(number);
	if (sender->window.flow[number] || !sender->settings->stagger_timeouts)
		return 0;
	if (outage->free_turns) {
		outage->free_turns--;
	} else if (now < outage->next_turn_at) {
		outage->waiting |= mrc_bit(number);
		return outage->next_turn_at;
	}
	outage->next_turn_at = now + congestion_rtt(sender) * sender->settings->rto_burst /
					     MAX(sender->window.total, 1);
	return 0;
}

void outage_on_timeout(struct sender *sender, uint64_t sent_at, uint64_t now)
{
	struct outage *outage = &sender->outage;

	if (outage->began_at || sender->steering.answered_at >= sent_at)
		return;
	outage->began_at = now;
	for (uint32_t i = 0; i < sender->window.flows; i++)
		outage->windows[i] = sender->window.flow[i];
}

static void restore_windows(struct sender *sender)
{
	struct window *window = &sender->window;

	for (uint32_t i = 0; i < window->flows; i++)
		window_set_flow(window, i, MAX(window->flow[i], sender->outage.windows[i]));
	sender->counters->timeouts_undone++;
}

void outage_on_news(struct sender *sender, const struct flow_news *news, uint64_t now)
{
	struct outage *outage = &sender->outage;

	if (!news->delivered)
		return;
	/* The first answer is for a packet from before the timeouts, so that was only late. */
	if (sender->settings->undo_timeouts && outage->began_at &&
	    flow_news_sent_at(news, now) < outage->began_at)
		restore_windows(sender);
	outage->began_at = 0;
	outage->waiting &= sender->window.busy;
	outage->free_turns = outage->waiting ? outage->free_turns + TURNS_PER_ANSWER : 0;
	FOR_EACH_BIT(number, outage->waiting)
		sender->flows[number].deadline = now;
}
