/* Requests, their answers, and what those carry. */
#include <rdma/rsocket.h>

#include "fixture.h"

#define REJECTED_ECE 35

static uint8_t *pattern(void)
{
	static uint8_t bytes[UINT8_MAX];

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i + 1);
	return bytes;
}

static struct rdma_conn_param *saying(uint8_t length)
{
	static struct rdma_conn_param parameters;

	parameters = (struct rdma_conn_param){
		.private_data = pattern(), .private_data_len = length, .rnr_retry_count = 7};
	return &parameters;
}

static void expect_said(struct seen seen, uint8_t length)
{
	uint8_t padded[sizeof(seen.private_data)] = {0};

	memcpy(padded, pattern(), length);
	assert_int_equal(seen.event.param.conn.private_data_len, length);
	assert_memory_equal(seen.private_data, padded, sizeof(padded));
}

TEST(private_data__arrives_with_its_exact_length)
{
	static const uint8_t lengths[] = {0, 1, 56, 196, MAX_PRIVATE_DATA};

	for (size_t i = 0; i < ARRAY_LENGTH(lengths); i++) {
		uint8_t reply = lengths[ARRAY_LENGTH(lengths) - 1 - i];

		dial_listener(saying(lengths[i]));
		expect_said(take_request(), lengths[i]);
		give_qp(&server);
		assert_ok(rdma_accept(server.id, saying(reply)));
		expect_said(expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0), reply);
		drop_id(&server);
	}
}

TEST(private_data__that_is_too_long_changes_nothing)
{
	resolve(OWN_ADDRESS, port_of(listener));
	give_qp(&client);
	assert_fails(rdma_connect(client.id, saying(MAX_PRIVATE_DATA + 1)), EINVAL);
	assert_ok(rdma_connect(client.id, NULL));
	take_request();
	give_qp(&server);
	assert_fails(rdma_accept(server.id, saying(MAX_PRIVATE_DATA + 1)), EINVAL);
	assert_fails(rdma_reject(server.id, pattern(), MAX_PRIVATE_DATA + 1), EINVAL);
	assert_ok(rdma_accept(server.id, NULL));
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_working_connection();
}

TEST(parameters__reach_the_peer_and_both_qps)
{
	uint8_t timeout = 21;

	resolve(OWN_ADDRESS, port_of(listener));
	give_qp(&client);
	assert_ok(rdma_set_option(client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout,
				  1));
	assert_ok(rdma_connect(client.id, &(struct rdma_conn_param){.responder_resources = 5,
								    .initiator_depth = 4,
								    .retry_count = 3,
								    .rnr_retry_count = 6}));

	struct rdma_cm_event request = take_request().event;

	assert_ptr_equal(request.listen_id, listener);
	assert_ptr_equal(request.id->context, &listener);
	assert_int_equal(request.param.conn.responder_resources, 4);
	assert_int_equal(request.param.conn.initiator_depth, 5);
	assert_int_equal(request.param.conn.qp_num, client.id->qp->qp_num);
	give_qp(&server);
	assert_ok(rdma_accept(server.id,
			      &(struct rdma_conn_param){.responder_resources = 2,
							.initiator_depth = RDMA_MAX_INIT_DEPTH,
							.rnr_retry_count = 7}));
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);

	struct ibv_qp_attr active = query_qp(client.id->qp);
	struct ibv_qp_attr passive = query_qp(server.id->qp);

	assert_int_equal(active.qp_state, IBV_QPS_RTS);
	assert_int_equal(active.dest_qp_num, server.id->qp->qp_num);
	assert_int_equal(active.max_rd_atomic, 2);
	assert_int_equal(active.max_dest_rd_atomic, 5);
	assert_int_equal(active.timeout, timeout);
	assert_int_equal(active.retry_cnt, 3);
	assert_int_equal(active.rnr_retry, 7);
	assert_int_equal(passive.qp_state, IBV_QPS_RTS);
	assert_int_equal(passive.max_rd_atomic, 5);
	assert_int_equal(passive.retry_cnt, 3);
	assert_int_equal(passive.rnr_retry, 6);
}

TEST(accept__lets_the_server_write_and_read_at_once)
{
	dial_listener(NULL);
	take_request();
	give_qp(&server);
	memcpy(server.bytes, "early", 6);
	assert_ok(rdma_accept(server.id, NULL));
	assert_ok(rdma_post_write(server.id, NULL, server.bytes, 6, server.mr, 0,
				  (uintptr_t)client.bytes, client.mr->rkey));
	assert_ok(rdma_post_read(server.id, NULL, server.bytes + 8, 6, server.mr, 0,
				 (uintptr_t)client.bytes, client.mr->rkey));
	expect_completion(server.id->send_cq, IBV_WC_SUCCESS);
	expect_completion(server.id->send_cq, IBV_WC_SUCCESS);
	assert_string_equal(server.bytes + 8, "early");
}

TEST(reject__carries_private_data_and_flushes_the_qp)
{
	dial_listener(NULL);
	post_receive(&client);
	take_request();
	assert_ok(rdma_reject(server.id, pattern(), 148));
	expect_said(expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM), 148);
	expect_completion(client.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	assert_fails(rdma_reject(server.id, NULL, 0), EINVAL);
	assert_fails(rdma_accept(server.id, saying(0)), EINVAL);
	assert_ok(rdma_disconnect(client.id));
	expect_no_event(&client);
}

TEST(request__is_rejected_by_destroying_its_id)
{
	dial_listener(NULL);
	take_request();
	drop_id(&server);
	expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
}

TEST(request__that_is_unread_goes_with_its_listener)
{
	dial_listener(NULL);
	assert_true(has_event(server.channel, PATIENCE_MS));
	drop_listener();
	assert_false(has_event(server.channel, 0));
	expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
}

TEST(request__that_has_been_read_outlives_its_listener)
{
	dial_listener(NULL);
	take_request();
	drop_listener();
	give_qp(&server);
	assert_ok(rdma_accept(server.id, NULL));
	expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0);
	expect_working_connection();
}

TEST(connect__is_called_off_by_disconnecting_or_destroying_the_qp)
{
	dial_listener(NULL);
	take_request();
	assert_ok(rdma_disconnect(client.id));
	expect_event(&client, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNABORTED);
	expect_event(&server, RDMA_CM_EVENT_REJECTED, REJECTED_GAVE_UP);
	give_qp(&server);
	assert_fails(rdma_accept(server.id, NULL), EINVAL);
	assert_ok(rdma_reject(server.id, NULL, 0));
	dial_listener(NULL);
	take_request();
	rdma_destroy_qp(client.id);
	expect_event(&client, RDMA_CM_EVENT_CONNECT_ERROR, -ECONNABORTED);
	expect_no_event(&client);
}

TEST(request__that_is_withdrawn_is_dropped_if_unread)
{
	dial_listener(NULL);
	assert_true(has_event(server.channel, PATIENCE_MS));
	drop_id(&client);
	expect_no_event(&server);
	connect_ends();
}

TEST(accept__leaves_a_withdrawal_to_its_event)
{
	dial_listener(NULL);
	take_request();
	give_qp(&server);
	post_receive(&server);
	drop_id(&client);
	assert_true(has_event(server.channel, PATIENCE_MS));
	assert_ok(rdma_accept(server.id, NULL));
	expect_event(&server, RDMA_CM_EVENT_REJECTED, REJECTED_GAVE_UP);
	expect_completion(server.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
}

TEST(backlog__of_one_holds_128_unread_requests)
{
	struct rdma_cm_id *callers[128 + 1];

	assert_ok(rdma_listen(listener, 1));
	for (size_t i = 0; i < ARRAY_LENGTH(callers); i++)
		callers[i] = call_without_qp(client.channel, OWN_ADDRESS, port_of(listener));

	struct rdma_cm_event *event = take_event(client.channel, RDMA_CM_EVENT_REJECTED);
	int status = event->status;

	assert_ok(rdma_ack_cm_event(event));
	assert_int_equal(status, REJECTED_NO_RESOURCES);
	take_request();
	dial_listener(NULL);
	expect_no_event(&client);
	for (size_t i = 0; i < ARRAY_LENGTH(callers); i++)
		assert_ok(rdma_destroy_id(callers[i]));
}

TEST(alone_connect__finds_a_host_with_no_daemon_unreachable)
{
	dial(variable("PEER_ADDRESS"), 7, NULL);
	expect_event(&client, RDMA_CM_EVENT_UNREACHABLE, -EHOSTUNREACH);
}

static void move_own_qp(struct rdma_cm_id *id, struct ibv_qp *qp, enum ibv_qp_state state)
{
	struct ibv_qp_attr attributes = {.qp_state = state};
	int mask;

	assert_ok(rdma_init_qp_attr(id, &attributes, &mask));
	assert_int_equal(ibv_modify_qp(qp, &attributes, mask), 0);
}

static void accept_until_response(void)
{
	take_request();
	give_qp(&server);
	assert_ok(rdma_accept(server.id, NULL));
	expect_event(&client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

static void call_until_response(void)
{
	drop_id(&client);
	client.id = call_without_qp(client.channel, OWN_ADDRESS, port_of(listener));
	accept_until_response();
}

TEST(response__is_rejected_by_a_call_or_by_destroying_the_id)
{
	call_until_response();
	post_receive(&server);
	assert_ok(rdma_reject(client.id, pattern(), 9));
	expect_said(expect_event(&server, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM), 9);
	expect_completion(server.id->recv_cq, IBV_WC_WR_FLUSH_ERR);
	expect_no_event(&server);
	expect_no_event(&client);
	call_until_response();
	drop_id(&client);
	expect_event(&server, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);
}

TEST(notify__establishes_an_id_that_is_waiting)
{
	call_until_response();
	assert_ok(rdma_notify(server.id, IBV_EVENT_COMM_EST));
	expect_event(&server, RDMA_CM_EVENT_ESTABLISHED, 0);
	assert_ok(rdma_establish(client.id));
	expect_no_event(&server);
}

TEST(own_qp__can_be_made_ready_after_the_peer_has_left)
{
	struct ibv_qp_init_attr attributes = qp_attributes();

	resolve(OWN_ADDRESS, port_of(listener));
	attributes.send_cq = ibv_create_cq(client.id->verbs, QUEUE_DEPTH, NULL, NULL, 0);
	attributes.recv_cq = attributes.send_cq;

	struct ibv_qp *qp = ibv_create_qp(client.id->pd, &attributes);

	move_own_qp(client.id, qp, IBV_QPS_INIT);
	assert_ok(rdma_connect(client.id, &(struct rdma_conn_param){.qp_num = qp->qp_num}));
	accept_until_response();
	drop_id(&server);
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);
	move_own_qp(client.id, qp, IBV_QPS_RTR);
	move_own_qp(client.id, qp, IBV_QPS_RTS);
	assert_ok(rdma_establish(client.id));
	assert_int_equal(query_qp(qp).qp_state, IBV_QPS_ERR);
	assert_int_equal(ibv_destroy_qp(qp) | ibv_destroy_cq(attributes.send_cq), 0);
}

TEST(own_qp__survives_a_rejection_and_then_carries_data)
{
	struct ibv_qp_init_attr attributes = qp_attributes();

	resolve(OWN_ADDRESS, port_of(listener));
	attributes.send_cq = ibv_create_cq(client.id->verbs, QUEUE_DEPTH, NULL, NULL, 0);
	attributes.recv_cq = attributes.send_cq;

	struct ibv_qp *qp = ibv_create_qp(client.id->pd, &attributes);
	struct rdma_conn_param parameters = {.qp_num = qp->qp_num, .retry_count = 7};

	move_own_qp(client.id, qp, IBV_QPS_INIT);
	assert_fails(rdma_init_qp_attr(client.id, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RTR},
				       &(int){0}),
		     EINVAL);
	assert_fails(rdma_connect(client.id, NULL), EINVAL);
	assert_ok(rdma_connect(client.id, &parameters));
	take_request();
	assert_ok(rdma_reject(server.id, NULL, 0));
	expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_BY_PROGRAM);

	resolve(OWN_ADDRESS, port_of(listener));
	assert_ok(rdma_connect(client.id, &parameters));
	assert_fails(rdma_establish(client.id), EINVAL);
	accept_until_response();
	expect_no_event(&server);
	move_own_qp(client.id, qp, IBV_QPS_RTR);
	move_own_qp(client.id, qp, IBV_QPS_RTS);
	assert_ok(rdma_establish(client.id));
	expect_event(&server, RDMA_CM_EVENT_ESTABLISHED, 0);
	post_receive(&server);
	assert_int_equal(ibv_post_send(qp, &(struct ibv_send_wr){.opcode = IBV_WR_SEND},
				       &(struct ibv_send_wr *){NULL}),
			 0);
	expect_completion(attributes.send_cq, IBV_WC_SUCCESS);
	assert_int_equal(expect_completion(server.id->recv_cq, IBV_WC_SUCCESS).byte_len, 0);

	assert_int_equal(ibv_destroy_qp(qp), 0);
	assert_int_equal(ibv_destroy_cq(attributes.send_cq), 0);
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
}

TEST(no_qp__connects_with_any_number_and_carries_ece)
{
	struct ibv_ece ece = {.vendor_id = 0x123456, .options = 0x89abcdef};

	resolve(OWN_ADDRESS, port_of(listener));
	assert_fails(rdma_set_local_ece(client.id, &(struct ibv_ece){0}), EINVAL);
	assert_ok(rdma_set_local_ece(client.id, &ece));
	assert_ok(rdma_connect(client.id, &(struct rdma_conn_param){.qp_num = 1, .srq = 1}));

	struct rdma_conn_param heard = take_request().event.param.conn;
	struct ibv_ece remote;

	assert_int_equal(heard.qp_num, 1);
	assert_int_equal(heard.srq, 1);
	assert_ok(rdma_get_remote_ece(server.id, &remote));
	assert_memory_equal(&remote, &ece, sizeof(ece));
	assert_ok(rdma_accept(server.id, &(struct rdma_conn_param){.qp_num = 0}));
	expect_event(&client, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
	assert_ok(rdma_establish(client.id));
	expect_event(&server, RDMA_CM_EVENT_ESTABLISHED, 0);
	assert_fails(rdma_notify(server.id, IBV_EVENT_COMM_EST), EISCONN);
	assert_ok(rdma_disconnect(server.id));
	expect_event(&server, RDMA_CM_EVENT_DISCONNECTED, 0);
	expect_event(&client, RDMA_CM_EVENT_DISCONNECTED, 0);

	dial_listener(NULL);
	take_request();
	assert_ok(rdma_reject_ece(server.id, NULL, 0));
	expect_event(&client, RDMA_CM_EVENT_REJECTED, REJECTED_ECE);
}

TEST(srq__of_an_id_takes_its_receives)
{
	struct ibv_srq_init_attr attributes = {.attr = {.max_wr = QUEUE_DEPTH, .max_sge = 1}};

	dial_listener(NULL);
	take_request();
	assert_ok(rdma_create_srq(server.id, NULL, &attributes));
	give_qp(&server);
	assert_ptr_equal(server.id->qp->srq, server.id->srq);
	assert_ok(rdma_accept(server.id, NULL));
	assert_true(expect_event(&client, RDMA_CM_EVENT_ESTABLISHED, 0).event.param.conn.srq);
	expect_working_connection();
}

TEST(calls__refuse_what_the_protocol_lacks)
{
	struct ibv_qp_init_attr attributes = qp_attributes();
	struct ibv_srq_init_attr_ex xrc = {.comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
					   .srq_type = IBV_SRQT_XRC};
	struct rdma_cm_id *id;

	assert_fails(rdma_create_id(NULL, &id, NULL, RDMA_PS_UDP), EOPNOTSUPP);
	assert_fails(rdma_create_id(NULL, &id, NULL, RDMA_PS_IPOIB), EOPNOTSUPP);
	assert_fails(rdma_create_ep(&id, &(struct rdma_addrinfo){.ai_qp_type = IBV_QPT_XRC_SEND},
				    NULL, NULL),
		     EOPNOTSUPP);
	assert_fails(rsocket(AF_INET, SOCK_STREAM, 0), EOPNOTSUPP);
	assert_fails(rdma_create_qp(listener, NULL, &attributes), EINVAL);
	resolve(OWN_ADDRESS, 1);
	assert_fails(rdma_join_multicast(client.id, at("224.0.0.1", 0), NULL), EOPNOTSUPP);
	assert_fails(rdma_create_srq_ex(client.id, &xrc), EOPNOTSUPP);
	assert_fails(rdma_set_option(client.id, RDMA_OPTION_ID, 99, &id, 1), ENOSYS);
	assert_fails(rdma_set_option(client.id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &id, 4),
		     EINVAL);
	assert_fails(rdma_disconnect(client.id), EINVAL);
	attributes.qp_type = IBV_QPT_UD;
	assert_fails(rdma_create_qp(client.id, NULL, &attributes), EOPNOTSUPP);
	assert_null(client.id->send_cq);
	assert_null(attributes.send_cq);
}
