#include "refusal.h"

struct mroce_mr *new_window(size_t length, uint64_t access)
{
	return register_range(&server, server.bytes + MTU, length, access);
}

struct mroce_send_request aimed_at(struct mroce_send_request request, const struct mroce_mr *mr,
				   int64_t offset)
{
	request.remote_address = (uintptr_t)mroce_mr_address(mr) + (uint64_t)offset;
	request.remote_key = mroce_mr_key(mr);
	return request;
}

void expect_failure(const struct end *end, enum mroce_event_type type)
{
	struct mroce_event event = {.size = sizeof(event)};

	if (type == EITHER_FAILURE) {
		assert_returns(mroce_event_wait(end->context, &event, PATIENCE_MS), 1);
		assert_in_range(event.type, MROCE_EVENT_PEER_LOST, MROCE_EVENT_QP_ERROR);
	} else {
		event = expect_event(end, type);
	}
	assert_string_equal(event.peer, end == &client ? server.address : client.address);
	assert_int_equal(query(end).state, MROCE_QP_FAILED);
	expect_no_event(end);
}

void fails_with(struct mroce_send_request bad, enum mroce_status status,
		enum mroce_event_type server_event)
{
	struct mroce_send_request requests[] = {request_for(1, MROCE_OP_WRITE, EARLIER, LENGTH),
						bad, request_for(3, MROCE_OP_WRITE, LATER, LENGTH)};

	assert_returns(mroce_qp_post_send(client.qp, requests, 3), 3);
	expect_completion(&client, 1, MROCE_STATUS_SUCCESS);
	assert_arrived(EARLIER, LENGTH);
	expect_completion(&client, bad.id, status);

	struct mroce_completion later = next_completion(client.cq);

	assert_int_equal(later.id, 3);
	assert_in_range(later.status, MROCE_STATUS_FLUSHED, MROCE_STATUS_COMPLETE_FLUSHED);
	if (later.status == MROCE_STATUS_COMPLETE_FLUSHED)
		assert_arrived(LATER, LENGTH);
	expect_failure(&client, MROCE_EVENT_QP_ERROR);
	expect_failure(&server, server_event);
	post(request_for(4, MROCE_OP_WRITE, 0, LENGTH));
	expect_completion(&client, 4, MROCE_STATUS_FLUSHED);
}

void is_refused(struct mroce_send_request bad, enum mroce_status status,
		enum mroce_event_type server_event)
{
	post_receive(&server, 9, 0, LENGTH);
	fails_with(bad, status, server_event);
	expect_completion(&server, 9, MROCE_STATUS_FLUSHED);
	assert_zeroed(server.bytes, EARLIER);
}

void is_refused_by_server(struct mroce_send_request bad)
{
	uint64_t naks = counter(&server, "naks_sent");

	is_refused(bad, MROCE_STATUS_REMOTE_ACCESS, MROCE_EVENT_QP_ERROR);
	assert_true(counter(&server, "naks_sent") > naks);
}
