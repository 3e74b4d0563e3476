/* Threads and fork(). Neither a thread nor a child can use cmocka's assertions. */
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "sides.h"

#define THREADS 4
#define ADDS_PER_THREAD 500

static uint32_t completed;

/* All threads post to one QP and poll one queue. */
static void *run_adder(void *argument)
{
	struct work work = to_server(0, IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 8);
	uint64_t deadline = clock_deadline(PATIENCE_MS);
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	work.wr.sg_list = &work.sge;
	work.wr.wr.atomic.compare_add = 1;
	for (uint32_t posted = 0;
	     __atomic_load_n(&completed, __ATOMIC_SEQ_CST) < THREADS * ADDS_PER_THREAD;) {
		posted += posted < ADDS_PER_THREAD && !ibv_post_send(near.qp, &work.wr, &bad);

		int count = ibv_poll_cq(near.cq, 1, &wc);

		if (count < 0 || (count && wc.status) || clock_now() > deadline)
			return NULL;
		__atomic_add_fetch(&completed, (uint32_t)count, __ATOMIC_SEQ_CST);
	}
	return argument;
}

/* A whole program: a QP that is connected to itself writes to its own memory. */
static bool writes_to_itself(const struct ibv_qp_attr *terms)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = list[0] ? ibv_open_device(list[0]) : NULL;
	uint64_t words[2] = {42, 0};

	ibv_free_device_list(list);
	if (!context)
		return false;

	struct side own = {context,
			   ibv_alloc_pd(context),
			   ibv_create_cq(context, 1, NULL, NULL, 0),
			   NULL,
			   NULL,
			   NULL};
	struct ibv_mr *mr = ibv_reg_mr(own.pd, words, sizeof(words), ALL_ACCESS);
	struct ibv_qp *qp = try_qp(&own, INIT(.sq_sig_all = 1));
	struct ibv_sge sge = {(uintptr_t)words, 8, mr->lkey};
	struct ibv_send_wr wr = {.sg_list = &sge,
				 .num_sge = 1,
				 .wr.rdma = {(uintptr_t)&words[1], mr->rkey}},
			   *bad;
	struct ibv_qp_attr attr = *terms;
	struct ibv_wc wc;

	attr.dest_qp_num = qp->qp_num;
	attr.rq_psn = attr.sq_psn;
	if (!move(qp, IBV_QPS_INIT, attr, INIT_MASK) && !move(qp, IBV_QPS_RTR, attr, RTR_MASK) &&
	    !move(qp, IBV_QPS_RTS, attr, RTS_MASK) && !ibv_post_send(qp, &wr, &bad)) {
		for (uint64_t deadline = clock_deadline(PATIENCE_MS);
		     !ibv_poll_cq(own.cq, 1, &wc) && clock_now() < deadline;)
			continue;
	}
	return !ibv_destroy_qp(qp) && !ibv_dereg_mr(mr) && !ibv_close_device(context) &&
	       words[1] == 42;
}

static void *run_builder(void *terms)
{
	for (int i = 0; i < 25; i++) {
		if (!writes_to_itself(terms))
			return NULL;
	}
	return terms;
}

static void start_threads(pthread_t threads[THREADS], void *(*run)(void *), void *argument)
{
	for (int i = 0; i < THREADS; i++)
		assert_int_equal(pthread_create(&threads[i], NULL, run, argument), 0);
}

static void join_threads(const pthread_t threads[THREADS])
{
	int failures = 0;

	for (int i = 0; i < THREADS; i++) {
		void *result;

		pthread_join(threads[i], &result);
		failures += !result;
	}
	assert_int_equal(failures, 0);
}

TEST_WITH_LOSS(threads__share_a_qp_and_its_completion_queue)
{
	pthread_t threads[THREADS];

	pair_with_server(INIT());
	completed = 0;
	start_threads(threads, run_adder, &completed);
	join_threads(threads);
	assert_int_equal(*(uint64_t *)server.bytes, THREADS * ADDS_PER_THREAD);
	expect_no_wc(near.cq);
}

TEST(threads__open_use_and_close_contexts_at_once)
{
	struct ibv_qp_attr terms = terms_for(client.address, 0, NEAR_PSN, 0);
	pthread_t threads[THREADS];

	start_threads(threads, run_builder, &terms);
	join_threads(threads);
}

/* It runs with a cancellation pending, which only pthread_testcancel() may act on. */
static void *run_cancelled(void *argument)
{
	struct ibv_cq_ex *cq = argument;
	struct work work = to_twin(1, IBV_WR_SEND, 0, 1);
	struct ibv_send_wr *bad;

	work.wr.sg_list = &work.sge;
	work.wr.send_flags = 0;
	pthread_cancel(pthread_self());
	ibv_dereg_mr(ibv_reg_mr(near.pd, near.bytes, 100, 0));
	ibv_free_device_list(ibv_get_device_list(NULL));
	/* Long enough for both to look whether the daemon is still there. */
	for (uint64_t end = clock_now() + 250 * MILLISECOND; clock_now() < end;)
		ibv_post_send(near.qp, &work.wr, &bad);
	for (uint64_t end = clock_now() + 250 * MILLISECOND; clock_now() < end;)
		ibv_start_poll(cq, &(struct ibv_poll_cq_attr){0});
	completed = 1;
	pthread_testcancel();
	return NULL;
}

TEST(threads__are_not_cancelled_inside_a_call_that_does_not_wait)
{
	pthread_t thread;
	void *result;

	pair_with_twin(INIT());
	completed = 0;
	assert_int_equal(pthread_create(&thread, NULL, run_cancelled,
					ibv_create_cq_ex(near.context,
							 &(struct ibv_cq_init_attr_ex){.cqe = 1})),
			 0);
	pthread_join(thread, &result);
	assert_ptr_equal(result, PTHREAD_CANCELED);
	assert_int_equal(completed, 1);
}

static int exit_status(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

/* What an atexit() handler might do. */
static bool lets_go_of_the_parents(void)
{
	struct work work = to_twin(1, IBV_WR_RDMA_WRITE, 0, 10);
	struct ibv_send_wr *bad;
	struct ibv_wc wc;

	work.wr.sg_list = &work.sge;
	return ibv_post_send(near.qp, &work.wr, &bad) == EPERM &&
	       ibv_poll_cq(twin.cq, 1, &wc) < 0 && move_bare(near.qp, IBV_QPS_ERR) == EPERM &&
	       !ibv_alloc_pd(near.context) && !ibv_destroy_qp(near.qp) && !ibv_dereg_mr(near.mr) &&
	       !ibv_destroy_cq(near.cq) && !ibv_close_device(near.context);
}

TEST(fork__the_child_starts_afresh_and_cannot_harm_the_parent)
{
	pair_with_twin(INIT());
	give_receive(&twin, 2, 5000, 10);
	finish_work(to_twin(3, IBV_WR_SEND, 5000, 10));

	struct ibv_qp_attr terms = terms_for_twin();
	pid_t child = fork();

	if (!child) {
		bool has_own_copy = !memcmp(twin.bytes + 5000, near.bytes + 5000, 10);

		close(STDERR_FILENO);
		memset(twin.bytes, 0xff, REGION_BYTES);
		_exit(!(has_own_copy && lets_go_of_the_parents() && writes_to_itself(&terms)));
	}
	assert_int_equal(exit_status(child), 0);
	assert_zeroed(twin.bytes, 5000);
	assert_zeroed(twin.bytes + 5010, REGION_BYTES - 5010);
	expect_wc(twin.cq, 2, IBV_WC_SUCCESS);
	expect_working_pair();
}

TEST(fork__works_while_other_threads_are_inside_calls)
{
	struct ibv_qp_attr terms = terms_for(client.address, 0, NEAR_PSN, 0);
	pthread_t threads[THREADS];
	int statuses = 0;

	start_threads(threads, run_builder, &terms);
	for (int i = 0; i < 10; i++) {
		pid_t child = fork();

		if (!child) {
			alarm(PATIENCE_MS / 1000);
			_exit(!writes_to_itself(&terms));
		}
		statuses |= exit_status(child);
	}
	join_threads(threads);
	assert_int_equal(statuses, 0);
}

TEST(fork__a_child_does_not_keep_its_dead_parents_context)
{
	uint64_t clients = statistic(&client, "in_use", "clients");
	int gate[2];
	char byte;

	assert_int_equal(pipe(gate), 0);

	pid_t parent = fork();

	if (!parent) {
		struct ibv_device **list = ibv_get_device_list(NULL);

		close(gate[1]);
		if (!list[0] || !ibv_open_device(list[0]))
			_exit(1);
		_exit(fork() ? 0 : (int)read(gate[0], &byte, 1));
	}
	assert_int_equal(exit_status(parent), 0);
	await_statistic(&client, "in_use", "clients", clients, clients);
	close(gate[0]);
	close(gate[1]);
}
