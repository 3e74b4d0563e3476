/* Posting sends and receives. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "objects.h"

#define MAX_POSTS 4096
#define SEND_BYTES 64
#define RECEIVE_BYTES 4096

/* What the requests of one call have in common. */
struct batch {
	struct buffer {
		const struct object *object;
		uint32_t offset;
		uint32_t length;
		uint32_t lkey;
	} buffers[MAX_SGES];
	uint32_t buffer_count;
	uint64_t length;
	uint64_t stride;
	uint64_t first_id;
	uint32_t count;
	bool is_inline;
};

struct entry {
	union {
		struct ibv_send_wr send;
		struct ibv_recv_wr receive;
	};
	struct ibv_sge sges[MAX_SGES];
};

static const struct word operations[] = {
	{"send", IBV_WR_SEND},
	{"send_imm", IBV_WR_SEND_WITH_IMM},
	{"send_inv", IBV_WR_SEND_WITH_INV},
	{"write", IBV_WR_RDMA_WRITE},
	{"write_imm", IBV_WR_RDMA_WRITE_WITH_IMM},
	{"read", IBV_WR_RDMA_READ},
	{"read_imm", IBV_WR_DRIVER1},
	{"fetch_add", IBV_WR_ATOMIC_FETCH_AND_ADD},
	{"compare_swap", IBV_WR_ATOMIC_CMP_AND_SWP},
	{0},
};

static void add_buffer(struct session *session, struct batch *batch, const char *region,
		       uint64_t offset, uint64_t length)
{
	struct request *request = &session->request;
	const struct object *object = object_find(session, region, KIND_REGION);

	if (batch->buffer_count == MAX_SGES)
		request_fail(request, OVER_LIMIT, "a request has at most %d buffers", MAX_SGES);
	if (!object || request->has_failed)
		return;
	batch->buffers[batch->buffer_count++] = (struct buffer){
		object, (uint32_t)offset, (uint32_t)length,
		(uint32_t)request_number(request, "lkey", object->region.lkey, UINT32_MAX)};
	batch->length += length;
}

static void add_listed_buffer(struct session *session, struct batch *batch, const char *region,
			      char *text)
{
	struct request *request = &session->request;
	char *length = strrchr(text, ':');

	if (!length) {
		request_fail(request, BAD_LINE, "sge takes [REGION:]OFFSET:LENGTH,...");
		return;
	}
	*length++ = '\0';
	if (strchr(text, ':'))
		region = strsep(&text, ":");
	add_buffer(session, batch, region, request_parse_number(request, "sge", text, UINT32_MAX),
		   request_parse_number(request, "sge", length, UINT32_MAX));
}

static void read_buffers(struct session *session, struct batch *batch, uint32_t default_length)
{
	struct request *request = &session->request;
	const char *region = request_text(request, "region", "region");
	char *list = request_value(request, "sge");

	if (list) {
		while (list)
			add_listed_buffer(session, batch, region, strsep(&list, ","));
		return;
	}

	uint64_t offset = request_number(request, "offset", 0, UINT32_MAX);
	uint64_t length = request_number(request, "length", default_length, UINT32_MAX);

	if (length)
		add_buffer(session, batch, region, offset, length);
}

/* Inline data is copied without a look at any key, so nothing else keeps it to our memory. */
static void check_bounds(struct request *request, const struct batch *batch)
{
	for (uint32_t i = 0; i < batch->buffer_count; i++) {
		const struct buffer *buffer = &batch->buffers[i];
		uint64_t last = buffer->offset + (batch->count - 1) * batch->stride;
		uint32_t size = buffer->object->region.length;

		if (last + buffer->length > size + REGION_SLACK)
			request_fail(request, BAD_LINE, "a buffer passes the end of '%s', at %u",
				     buffer->object->name, size);
	}
}

static void read_batch(struct session *session, struct batch *batch, uint32_t default_length,
		       uint64_t posted)
{
	struct request *request = &session->request;

	read_buffers(session, batch, default_length);
	batch->first_id = request_number(request, "id", posted + 1, UINT64_MAX);
	batch->stride = request_number(request, "stride", batch->length, UINT32_MAX);
	batch->count = request_amount(request, "count", 1, MAX_POSTS);
	if (!batch->count)
		request_fail(request, BAD_LINE, "count is at least 1");
	check_bounds(request, batch);
}

static struct entry *make_entries(struct request *request, const struct batch *batch)
{
	if (!request_is_sound(request) || !batch->count)
		return NULL;

	struct entry *entries = calloc(batch->count, sizeof(*entries));

	if (!entries) {
		request_fail(request, ENOMEM, "the agent is out of memory");
		return NULL;
	}
	for (uint32_t n = 0; n < batch->count; n++) {
		for (uint32_t i = 0; i < batch->buffer_count; i++) {
			const struct buffer *buffer = &batch->buffers[i];
			const struct region *region = &buffer->object->region;
			uint64_t base = batch->is_inline ? (uintptr_t)region->bytes : region->iova;

			entries[n].sges[i] =
				(struct ibv_sge){base + buffer->offset + n * batch->stride,
						 buffer->length, buffer->lkey};
		}
	}
	return entries;
}

/* `refused` is where the device stopped. Returns how many it took. */
static uint32_t finish(struct request *request, const struct batch *batch, int result,
		       struct entry *entries, const void *refused)
{
	uint32_t posted = batch->count;

	if (result) {
		int error = result == -1 ? errno : abs(result);

		posted = refused ? (uint32_t)((const struct entry *)refused - entries) : 0;
		request_fail(request, error, "%u of %u were posted: %s", posted, batch->count,
			     strerror(error));
	}
	request_answer(request, " posted=%u id=%" PRIu64, posted, batch->first_id);
	free(entries);
	return posted;
}

static bool is_atomic(const struct ibv_send_wr *send)
{
	return send->opcode == IBV_WR_ATOMIC_FETCH_AND_ADD ||
	       send->opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

static unsigned int read_flags(struct request *request)
{
	return (request_switch(request, "signal", true) ? IBV_SEND_SIGNALED : 0) |
	       (request_switch(request, "fence", false) ? IBV_SEND_FENCE : 0) |
	       (request_switch(request, "inline", false) ? IBV_SEND_INLINE : 0) |
	       (request_switch(request, "solicited", false) ? IBV_SEND_SOLICITED : 0);
}

static struct ibv_send_wr read_send(struct request *request)
{
	struct ibv_send_wr send = {.send_flags = read_flags(request)};
	uint64_t address = request_number(request, "raddr", 0, UINT64_MAX);
	uint32_t rkey = (uint32_t)request_number(request, "rkey", 0, UINT32_MAX);

	send.opcode = (enum ibv_wr_opcode)request_word(request, "op", IBV_WR_SEND, operations);
	if (send.opcode == IBV_WR_SEND_WITH_INV)
		send.invalidate_rkey = rkey;
	else
		send.imm_data = htonl((uint32_t)request_number(request, "imm", 0, UINT32_MAX));
	if (!is_atomic(&send)) {
		send.wr.rdma.remote_addr = address;
		send.wr.rdma.rkey = rkey;
		return send;
	}
	send.wr.atomic.remote_addr = address;
	send.wr.atomic.rkey = rkey;
	if (send.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		send.wr.atomic.compare_add = request_number(request, "add", 1, UINT64_MAX);
		return send;
	}
	send.wr.atomic.compare_add = request_number(request, "compare", 0, UINT64_MAX);
	send.wr.atomic.swap = request_number(request, "swap", 0, UINT64_MAX);
	return send;
}

static void advance(struct ibv_send_wr *send, uint64_t stride)
{
	send->wr_id++;
	if (send->opcode != IBV_WR_SEND_WITH_INV)
		send->imm_data = htonl(ntohl(send->imm_data) + 1);
	if (is_atomic(send))
		send->wr.atomic.remote_addr += stride;
	else
		send->wr.rdma.remote_addr += stride;
}

void command_send(struct session *session, struct request *request)
{
	struct object *object = object_named(session, KIND_QP);
	struct ibv_send_wr send = read_send(request);
	struct batch batch = {.is_inline = send.send_flags & IBV_SEND_INLINE};
	struct ibv_send_wr *refused = NULL;

	read_batch(session, &batch, is_atomic(&send) ? sizeof(uint64_t) : SEND_BYTES,
		   session->sends);
	if (is_atomic(&send) && session->limits.atomic_cap == IBV_ATOMIC_NONE)
		request_fail(request, EOPNOTSUPP, "the device has no atomics");

	struct entry *entries = object ? make_entries(request, &batch) : NULL;

	if (!entries)
		return;
	send.wr_id = batch.first_id;
	send.num_sge = (int)batch.buffer_count;
	for (uint32_t i = 0; i < batch.count; i++) {
		send.sg_list = entries[i].sges;
		send.next = i + 1 < batch.count ? &entries[i + 1].send : NULL;
		entries[i].send = send;
		advance(&send, batch.stride);
	}

	int result = ibv_post_send(object->qp, &entries->send, &refused);

	session->sends += finish(request, &batch, result, entries, refused);
}

void command_recv(struct session *session, struct request *request)
{
	struct object *object =
		object_named(session, request_has(request, "srq") ? KIND_SRQ : KIND_QP);
	struct batch batch = {0};
	struct ibv_recv_wr *refused = NULL;

	read_batch(session, &batch, RECEIVE_BYTES, session->receives);

	struct entry *entries = object ? make_entries(request, &batch) : NULL;

	if (!entries)
		return;
	for (uint32_t i = 0; i < batch.count; i++) {
		entries[i].receive = (struct ibv_recv_wr){
			.wr_id = batch.first_id + i,
			.next = i + 1 < batch.count ? &entries[i + 1].receive : NULL,
			.sg_list = entries[i].sges,
			.num_sge = (int)batch.buffer_count,
		};
	}

	int result = object->kind == KIND_SRQ
			     ? ibv_post_srq_recv(object->srq, &entries->receive, &refused)
			     : ibv_post_recv(object->qp, &entries->receive, &refused);

	session->receives += finish(request, &batch, result, entries, refused);
}
