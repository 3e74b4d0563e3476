/* Events. */
#include <poll.h>
#include <stdio.h>
#include <string.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/error.h"
#include "lib/context.h"
#include "lib/sized.h"

/* Returns false if the event's object has been destroyed or reset since. */
static bool deliver(struct mroce_context *context, const struct mrc_event *news,
		    struct mroce_event *event)
{
	struct mroce_event full = {.type = news->type,
				   .private_data = news->private_data,
				   .request = news->request,
				   .tag = news->tag,
				   .port = news->port,
				   .error = news->error,
				   .flags = news->flags,
				   .path = news->path,
				   .source = mrc_address_to_api(&news->source),
				   .destination = mrc_address_to_api(&news->destination)};
	struct mrc_address peer = mrc_address_from_api(&news->path.peer);
	void *object = news->object ? handle_find(context, news, &full.user) : NULL;

	if (news->object && !object)
		return false;
	if (news->type == MROCE_EVENT_CQ_OVERFLOW) {
		full.cq = object;
	} else if (object) {
		if (news->type == MROCE_EVENT_CONNECT_REQUEST ||
		    news->type == MROCE_EVENT_REQUEST_WITHDRAWN)
			full.listener = object;
		else
			full.qp = object;
		snprintf(full.peer, sizeof(full.peer), "%s", address_format(&peer).text);
	}
	memcpy(full.message, news->message, sizeof(full.message) - 1);
	sized_write(event, &full, sizeof(full));
	return true;
}

int mroce_event_wait(struct mroce_context *context, struct mroce_event *event, int timeout_ms)
{
	struct pollfd readable = {.fd = context->event_fd, .events = POLLIN};
	uint64_t deadline = clock_deadline(timeout_ms);
	int error = sized_check(event);

	while (!error) {
		struct mrc_event news;
		struct timespec left;
		ssize_t length =
			channel_receive(readable.fd, &news, sizeof(news), NULL, MSG_DONTWAIT);

		if (length == sizeof(news)) {
			if (deliver(context, &news, event))
				return 1;
		} else if (length != -EAGAIN) {
			error = context_lost_daemon(context);
		} else if (clock_now() >= deadline) {
			break;
		} else if (ppoll(&readable, 1, clock_until(deadline, &left), NULL) < 0) {
			error = FAIL_ERRNO("waiting for an event");
		}
	}
	return error;
}
