/* Completion queues, their channels, shared receive queues and asynchronous events. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/clock.h"
#include "sides.h"

static struct ibv_comp_channel *channel;

static struct ibv_cq *pair_with_channel(int depth)
{
	open_sides();
	channel = ibv_create_comp_channel(near.context);

	struct ibv_cq *cq = ibv_create_cq(near.context, depth, &near, channel, 0);

	pair_with_twin(INIT(.send_cq = cq));
	return cq;
}

static struct ibv_cq *next_notice(void)
{
	struct ibv_cq *cq;
	void *context;

	assert_true(is_readable(channel->fd, PATIENCE_MS));
	assert_int_equal(ibv_get_cq_event(channel, &cq, &context), 0);
	assert_ptr_equal(context, cq->cq_context);
	return cq;
}

TEST(channel__has_one_event_for_each_request_and_says_which_queue)
{
	struct ibv_cq *first = pair_with_channel(16), *found;
	struct ibv_cq *second = ibv_create_cq(near.context, 16, &twin, channel, 0);
	void *context;

	assert_int_equal(fcntl(channel->fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_req_notify_cq(first, 0), 0);
	assert_int_equal(ibv_req_notify_cq(second, 1), 0);
	finish_work(to_twin(1, IBV_WR_RDMA_WRITE, 0, 1));
	finish_work(to_twin(2, IBV_WR_RDMA_WRITE, 0, 1));
	assert_true(is_readable(channel->fd, PATIENCE_MS));
	/* Asking again must not lose the event that is waiting. */
	assert_int_equal(ibv_req_notify_cq(first, 0), 0);
	assert_ptr_equal(next_notice(), first);
	assert_int_equal(ibv_get_cq_event(channel, &found, &context), -1);
	assert_int_equal(errno, EAGAIN);

	pair_with_twin(INIT(.send_cq = second));
	post_work(to_twin(3, IBV_WR_RDMA_WRITE, 0, 1));
	assert_ptr_equal(next_notice(), second);
	assert_int_equal(channel->refcnt, 2);
}

static int waiter_result;
static bool has_returned;

static void *run_waiter(void *argument UNUSED)
{
	struct ibv_cq *cq;
	void *context;

	waiter_result = ibv_get_cq_event(channel, &cq, &context) ? errno : 0;
	__atomic_store_n(&has_returned, true, __ATOMIC_SEQ_CST);
	return NULL;
}

static void on_signal(int number UNUSED)
{
}

/* Signals a waiting thread until it returns, or `count` times. */
static pthread_t pester_waiter(int flags, uint32_t count)
{
	pthread_t thread;

	has_returned = false;
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = flags}, NULL);
	assert_int_equal(pthread_create(&thread, NULL, run_waiter, NULL), 0);
	for (uint32_t i = 0; i < count && !__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST); i++) {
		pthread_kill(thread, SIGUSR1);
		usleep(1000);
	}
	return thread;
}

TEST(channel__waits_as_read_does_under_signals_and_cancellation)
{
	struct ibv_cq *cq = pair_with_channel(16);
	void *result;

	pthread_join(pester_waiter(0, PATIENCE_MS), NULL);
	assert_int_equal(waiter_result, EINTR);

	pthread_t thread = pester_waiter(SA_RESTART, 20);

	pthread_cancel(thread);
	pthread_join(thread, &result);
	assert_ptr_equal(result, PTHREAD_CANCELED);

	thread = pester_waiter(SA_RESTART, 20);
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	finish_work(to_twin(1, IBV_WR_RDMA_WRITE, 0, 1));
	pthread_join(thread, NULL);
	signal(SIGUSR1, SIG_DFL);
	assert_int_equal(waiter_result, 0);
}

static void *run_destroyer(void *cq)
{
	waiter_result = ibv_destroy_cq(cq);
	__atomic_store_n(&has_returned, true, __ATOMIC_SEQ_CST);
	return NULL;
}

TEST(cq__goes_only_once_its_events_are_acknowledged)
{
	struct ibv_cq *cq = pair_with_channel(16);
	pthread_t thread;

	for (uint64_t id = 0; id < 2; id++) {
		assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
		finish_work(to_twin(id, IBV_WR_RDMA_WRITE, 0, 1));
		assert_true(id ? is_readable(channel->fd, PATIENCE_MS) : next_notice() == cq);
	}
	assert_int_equal(ibv_destroy_qp(near.qp), 0);
	has_returned = false;
	assert_int_equal(pthread_create(&thread, NULL, run_destroyer, cq), 0);
	/* The unread one is dropped. */
	for (uint64_t deadline = clock_deadline(PATIENCE_MS); is_readable(channel->fd, 0);)
		assert_true(clock_now() < deadline);
	expect_no_wc(near.cq);
	assert_false(__atomic_load_n(&has_returned, __ATOMIC_SEQ_CST));
	ibv_ack_cq_events(cq, 1);
	pthread_join(thread, NULL);
	assert_int_equal(waiter_result, 0);
}

TEST(cq__extended_polling_gives_the_same_fields)
{
	struct ibv_cq_init_attr_ex attr = {.cqe = 16, .wc_flags = IBV_WC_STANDARD_FLAGS};
	struct ibv_poll_cq_attr poll = {0};

	open_sides();

	struct ibv_cq_ex *cq = ibv_create_cq_ex(twin.context, &attr);

	twin.cq = ibv_cq_ex_to_cq(cq);
	pair_with_twin(INIT());
	assert_int_equal(ibv_start_poll(cq, &poll), ENOENT);
	for (uint32_t i = 1; i <= 2; i++) {
		struct work work = to_twin(i, IBV_WR_SEND_WITH_IMM, 0, 10 * i);

		work.wr.imm_data = 100 * i;
		give_receive(&twin, i, 0, 100);
		finish_work(work);
	}
	for (uint32_t i = 1; i <= 2; i++) {
		assert_int_equal(i == 1 ? ibv_start_poll(cq, &poll) : ibv_next_poll(cq), 0);
		assert_true(cq->wr_id == i && cq->status == IBV_WC_SUCCESS);
		assert_true(ibv_wc_read_opcode(cq) == IBV_WC_RECV &&
			    ibv_wc_read_byte_len(cq) == 10 * i);
		assert_true(ibv_wc_read_wc_flags(cq) == IBV_WC_WITH_IMM &&
			    ibv_wc_read_imm_data(cq) == 100 * i);
		assert_int_equal(ibv_wc_read_qp_num(cq), twin.qp->qp_num);
	}
	assert_int_equal(ibv_next_poll(cq), ENOENT);
	ibv_end_poll(cq);
	expect_working_pair();
}

TEST(cq__gives_many_at_once_and_no_more_than_asked_for)
{
	struct ibv_wc wcs[100];

	pair_with_twin(INIT());
	for (uint32_t i = 0; i < 50; i++) {
		give_receive(&twin, i, 0, 1);
		finish_work(to_twin(i, IBV_WR_SEND, 0, 1));
	}
	assert_int_equal(ibv_poll_cq(twin.cq, 0, wcs), 0);
	assert_int_equal(ibv_poll_cq(twin.cq, 33, wcs), 33);
	assert_int_equal(ibv_poll_cq(twin.cq, 67, wcs + 33), 17);
	for (uint32_t i = 0; i < 50; i++)
		assert_int_equal(wcs[i].wr_id, i);
}

TEST(cq__grows_under_traffic_and_loses_neither_completion_nor_notice)
{
	struct ibv_cq *cq = pair_with_channel(4);
	uint64_t posted = 0;

	for (int depth = 4; depth <= 256; depth *= 2) {
		assert_int_equal(ibv_resize_cq(cq, depth), 0);
		assert_int_equal(cq->cqe, depth);
		while (posted < (uint64_t)depth)
			post_work(to_twin(posted++, IBV_WR_RDMA_WRITE, 0, 50000));
	}
	for (uint64_t id = 0; id < posted; id++)
		expect_wc(cq, id, IBV_WC_SUCCESS);
	assert_int_equal(ibv_req_notify_cq(cq, 0), 0);
	assert_int_equal(ibv_resize_cq(cq, 1000), 0);
	assert_int_equal(ibv_resize_cq(cq, 1), 0);
	finish_work(to_twin(1, IBV_WR_RDMA_WRITE, 0, 1));
	assert_ptr_equal(next_notice(), cq);
}

TEST(cq__grows_under_receives_that_come_over_the_wire)
{
	open_sides();
	near.cq = ibv_create_cq(near.context, 4, NULL, NULL, 0);
	pair_with_server(INIT());

	uint64_t posted = 0;

	for (int depth = 4; depth <= 256; depth *= 2) {
		assert_int_equal(ibv_resize_cq(near.cq, depth), 0);
		for (; posted < (uint64_t)depth; posted++) {
			give_receive(&near, posted, 0, 0);
			assert_returns(
				mroce_qp_post_send(server.qp, &(struct mroce_send_request){0}, 1),
				1);
		}
	}
	for (uint64_t id = 0; id < posted; id++)
		expect_wc(near.cq, id, IBV_WC_SUCCESS);
}

TEST(cq__forgets_the_completions_of_a_qp_that_has_gone)
{
	struct ibv_qp *gone;
	struct ibv_wc wcs[2];

	pair_with_twin(INIT());
	for (uint64_t id = 0; id < 40; id++) {
		give_receive(&twin, id, 0, 1);
		finish_work(to_twin(id, IBV_WR_SEND, 0, 1));
	}
	gone = twin.qp;
	pair_with_twin(INIT());
	give_receive(&twin, 77, 0, 1);
	finish_work(to_twin(1, IBV_WR_SEND, 0, 1));
	assert_int_equal(ibv_destroy_qp(gone), 0);
	assert_int_equal(ibv_poll_cq(twin.cq, 2, wcs), 1);
	assert_int_equal(wcs[0].wr_id, 77);
}

TEST(cq__that_overflows_is_reported_and_fails_its_qp)
{
	struct ibv_cq *cq = pair_with_channel(1);
	struct ibv_async_event event;
	uint32_t seen = 0;
	struct ibv_wc wc;

	post_work(to_twin(1, IBV_WR_RDMA_WRITE, 0, 1));
	post_work(to_twin(2, IBV_WR_RDMA_WRITE, 0, 1));
	for (int i = 0; i < 2; i++) {
		assert_true(is_readable(near.context->async_fd, PATIENCE_MS));
		assert_int_equal(ibv_get_async_event(near.context, &event), 0);
		assert_ptr_equal(event.element.cq,
				 event.event_type == IBV_EVENT_CQ_ERR ? (void *)cq : near.qp);
		seen |= 1u << event.event_type;
		ibv_ack_async_event(&event);
	}
	assert_int_equal(seen, 1u << IBV_EVENT_CQ_ERR | 1u << IBV_EVENT_QP_FATAL);
	expect_wc(cq, 1, IBV_WC_SUCCESS);
	assert_int_equal(ibv_poll_cq(cq, 1, &wc), -EOVERFLOW);
}

static void pair_with_srq(struct ibv_srq *srq)
{
	near.qp = new_qp(&near, INIT());
	twin.qp = new_qp(&twin, INIT(.srq = srq));
	bring_up(near.qp, terms_for_twin());
	bring_up(twin.qp, terms_for_near());
}

static struct ibv_srq *new_srq(void)
{
	open_sides();

	struct ibv_srq_init_attr_ex attr = {
		.attr = {6, 1, 0}, .comp_mask = IBV_SRQ_INIT_ATTR_PD, .pd = twin.pd};
	struct ibv_srq *srq = ibv_create_srq_ex(twin.context, &attr);

	assert_non_null(srq);
	assert_int_equal(attr.attr.max_wr, 8);
	return srq;
}

TEST(srq__serves_several_qps_and_outlives_one_that_fails)
{
	struct ibv_srq *srq = new_srq();
	struct ibv_recv_wr own = {0}, *bad;

	pair_with_srq(srq);
	give_receive(&twin, 1, 0, 10);
	give_receive(&twin, 2, 0, 10);
	assert_int_equal(ibv_post_recv(twin.qp, &own, &bad), EINVAL);
	for (uint64_t id = 1; id <= 2; id++) {
		finish_work(to_twin(id, IBV_WR_SEND, 0, 10));
		assert_int_equal(expect_wc(twin.cq, id, IBV_WC_SUCCESS).qp_num, twin.qp->qp_num);
		assert_int_equal(move_bare(twin.qp, IBV_QPS_ERR), 0);
		assert_ptr_equal(
			expect_async(twin.context, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp,
			twin.qp);
		pair_with_srq(srq);
	}
	expect_no_wc(twin.cq);
	assert_refused(try_qp(&twin, INIT(.srq = srq, .pd = ibv_alloc_pd(twin.context))), EINVAL);
}

TEST(srq__says_once_when_it_falls_below_its_limit)
{
	struct ibv_srq *srq = new_srq();
	struct ibv_srq_attr attr = {.max_wr = 100, .srq_limit = 9};

	pair_with_srq(srq);
	for (uint64_t id = 0; id < 3; id++)
		give_receive(&twin, id, 0, 10);
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_MAX_WR), EOPNOTSUPP);
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), EINVAL);
	attr.srq_limit = 2;
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0);
	finish_work(to_twin(0, IBV_WR_SEND, 0, 10));
	assert_false(is_readable(twin.context->async_fd, 20));
	finish_work(to_twin(1, IBV_WR_SEND, 0, 10));
	assert_ptr_equal(expect_async(twin.context, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq, srq);
	assert_int_equal(ibv_query_srq(srq, &attr), 0);
	assert_true(attr.srq_limit == 0 && attr.max_wr == 8);

	/* However soon it is filled again. */
	attr.srq_limit = 1;
	assert_int_equal(ibv_modify_srq(srq, &attr, IBV_SRQ_LIMIT), 0);
	finish_work(to_twin(2, IBV_WR_SEND, 0, 10));
	give_receive(&twin, 3, 0, 10);
	expect_async(twin.context, IBV_EVENT_SRQ_LIMIT_REACHED);
}

TEST(async__unread_events_go_with_their_object)
{
	struct ibv_async_event event;

	pair_with_twin(INIT());
	twin.mr = near.mr;
	post_work(to_twin(1, IBV_WR_RDMA_WRITE, 0, 10));
	assert_true(is_readable(twin.context->async_fd, PATIENCE_MS));
	assert_int_equal(ibv_destroy_qp(twin.qp), 0);
	assert_false(is_readable(twin.context->async_fd, 0));
	assert_int_equal(fcntl(twin.context->async_fd, F_SETFL, O_NONBLOCK), 0);
	assert_int_equal(ibv_get_async_event(twin.context, &event), -1);
	assert_int_equal(errno, EAGAIN);
}
