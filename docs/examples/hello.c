/*
 * Writes a line of text into another host's memory.
 *
 *	cc hello.c -lmroce -o hello
 *	hello                    on one host: waits for a line, and prints it
 *	hello HOST "some text"   on the other
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mroce/mroce.h>

#define PORT 7000
#define CAPACITY 4096

/* Where the writer may write. It travels as the private data of the accept. */
struct target {
	uint64_t address;
	uint64_t key;
};

static struct mroce_context *context;
static struct mroce_mr *mr;
static struct mroce_cq *cq;
static struct mroce_qp *qp;

static void die(const char *message)
{
	fprintf(stderr, "hello: %s\n", message);
	exit(EXIT_FAILURE);
}

static void check(int result)
{
	if (result < 0)
		die(mroce_error_message());
}

static void set_up(uint64_t access)
{
	check(mroce_context_open(NULL, &context));
	check(mroce_mr_alloc(context, CAPACITY, MROCE_OPTIONS(mroce_mr_options, .access = access),
			     &mr));
	check(mroce_cq_create(context, NULL, &cq));
	check(mroce_qp_create(context, MROCE_OPTIONS(mroce_qp_options, .send_cq = cq), &qp));
}

static struct mroce_completion finish(void)
{
	struct mroce_completion completion;

	check(mroce_cq_wait(cq, &completion, 1, -1));
	if (completion.status != MROCE_STATUS_SUCCESS)
		die(mroce_status_message(completion.status));
	return completion;
}

static void write_line(const char *host, const char *text)
{
	struct mroce_private_data answer;
	struct target target;
	uint32_t length = (uint32_t)strnlen(text, CAPACITY);

	set_up(MROCE_ACCESS_READ_ONLY);
	check(mroce_qp_connect(qp, host, PORT, NULL, &answer));
	memcpy(&target, answer.bytes, sizeof(target));
	memcpy(mroce_mr_address(mr), text, length);

	/* The immediate is what tells the reader that the Write has landed. */
	struct mroce_send_request request = {
		.opcode = MROCE_OP_WRITE_IMMEDIATE,
		.buffer = mroce_mr_buffer(mr, 0, length),
		.remote_address = target.address,
		.remote_key = (uint32_t)target.key,
	};

	check(mroce_qp_post_send(qp, &request, 1));
	finish();
}

static void read_line(void)
{
	struct mroce_receive_request receive = {0};
	struct mroce_event event = {.size = sizeof(event)};
	struct mroce_listener *listener;

	set_up(MROCE_ACCESS_REMOTE_WRITE);

	struct target target = {(uintptr_t)mroce_mr_address(mr), mroce_mr_key(mr)};

	check(mroce_qp_post_receive(qp, &receive, 1));
	check(mroce_listener_create(context, PORT, NULL, &listener));
	fprintf(stderr, "hello: waiting on port %d\n", PORT);
	check(mroce_event_wait(context, &event, -1));
	check(mroce_qp_accept(qp, event.request,
			      MROCE_OPTIONS(mroce_connect_options, .private_data = &target,
					    .private_length = sizeof(target))));

	uint32_t length = finish().length;

	printf("%s wrote: %.*s\n", event.peer, (int)(length < CAPACITY ? length : CAPACITY),
	       (const char *)mroce_mr_address(mr));
}

int main(int argc, char **argv)
{
	if (argc == 3)
		write_line(argv[1], argv[2]);
	else if (argc == 1)
		read_line();
	else
		die("usage: hello [HOST TEXT]");
	mroce_context_close(context);
	return EXIT_SUCCESS;
}
