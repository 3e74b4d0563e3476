#include "verbs/rdmacm/greeting.h"

#define VERSION 2
#define MAX_RETRY_COUNT 7
#define MAX_PRIVATE_DATA (MROCE_MAX_PRIVATE_DATA - sizeof(struct greeting))

_Static_assert(MAX_PRIVATE_DATA >= 196, "InfiniBand allows that much in a reply");

static const uint8_t mark[] = {'R', 'C', 'M'};

int greeting_write(struct mroce_private_data *message, struct greeting greeting,
		   const void *private_data, uint8_t length)
{
	if (!private_data)
		length = 0;
	if (length > MAX_PRIVATE_DATA)
		return FAIL(EINVAL, "private data can have %zu bytes at most, not %u",
			    MAX_PRIVATE_DATA, length);
	memcpy(greeting.mark, mark, sizeof(mark));
	greeting.version = VERSION;
	memcpy(message->bytes, &greeting, sizeof(greeting));
	if (length)
		memcpy(message->bytes + sizeof(greeting), private_data, length);
	message->length = (uint32_t)sizeof(greeting) + length;
	return 0;
}

bool greeting_is_of_other_version(const struct mroce_private_data *message)
{
	return message->length > sizeof(mark) && !memcmp(message->bytes, mark, sizeof(mark)) &&
	       message->bytes[offsetof(struct greeting, version)] != VERSION;
}

int greeting_read(struct greeting *greeting, const struct mroce_private_data *message)
{
	memcpy(greeting, message->bytes, sizeof(*greeting));
	if (greeting_is_of_other_version(message))
		return FAIL(EPROTO, "the peer's RDMA CM is of another version; run the same mroce");
	if (message->length < sizeof(*greeting) || memcmp(greeting->mark, mark, sizeof(mark)) != 0)
		return FAIL(EPROTO, "the peer does not use RDMA CM; check the port");
	greeting->retry_count = MIN(greeting->retry_count, MAX_RETRY_COUNT);
	greeting->rnr_retry_count = MIN(greeting->rnr_retry_count, MAX_RETRY_COUNT);
	return 0;
}

void greeting_describe(const struct greeting *greeting, const struct mroce_private_data *message,
		       struct event *event)
{
	uint8_t length = (uint8_t)(message->length - sizeof(*greeting));

	memcpy(event->private_data, message->bytes + sizeof(*greeting), length);
	event->public.param.conn = (struct rdma_conn_param){
		.private_data = event->private_data,
		.private_data_len = length,
		.responder_resources = greeting->initiator_depth,
		.initiator_depth = greeting->responder_resources,
		.flow_control = !!(greeting->flags & GREETING_FLOW_CONTROL),
		.retry_count = greeting->retry_count,
		.rnr_retry_count = greeting->rnr_retry_count,
		.srq = !!(greeting->flags & GREETING_SRQ),
		.qp_num = be32toh(greeting->qp_number),
	};
}
