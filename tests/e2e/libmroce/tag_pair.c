#include "tag_pair.h"

struct mroce_tag *new_tag(const struct end *end, uint32_t number, struct mroce_tag_options options)
{
	struct mroce_tag *tag;

	assert_ok(mroce_tag_create(end->qp, number, &options, &tag));
	return tag;
}

struct tag_pair new_tag_pair(uint32_t number)
{
	return (struct tag_pair){new_tag(&client, number, TAG()), new_tag(&server, number, TAG())};
}

void post_on(struct mroce_tag *tag, struct mroce_send_request request)
{
	assert_returns(mroce_tag_post_send(tag, &request, 1), 1);
}

void post_receive_on(struct mroce_tag *tag, uint64_t id, size_t offset, uint32_t length)
{
	struct mroce_receive_request request = {
		.id = id, .buffer = mroce_mr_buffer(server.mr, offset, length)};

	assert_returns(mroce_tag_post_receive(tag, &request, 1), 1);
}

void expect_on(const struct end *end, uint32_t tag, uint64_t id, enum mroce_status status)
{
	assert_int_equal(expect_completion(end, id, status).tag, tag);
}

void expect_working_tag(struct tag_pair pair, uint32_t number)
{
	const uint32_t length = 100;
	const size_t offset = REGION_BYTES - length;

	memset(server.bytes + offset, 0, length);
	post_receive_on(pair.server, UINT64_MAX, offset, length);
	post_on(pair.client, request_for(UINT64_MAX, MROCE_OP_SEND, offset, length));
	expect_on(&client, number, UINT64_MAX, MROCE_STATUS_SUCCESS);
	expect_on(&server, number, UINT64_MAX, MROCE_STATUS_SUCCESS);
	assert_arrived(offset, length);
}
