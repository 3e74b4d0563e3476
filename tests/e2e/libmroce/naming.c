/* How a region is named and who may use it: its iova and its domain. */
#include "exercise.h"
#include "ordinary_memory.h"
#include "refusal.h"

#define MR(...) MROCE_OPTIONS(mroce_mr_options, __VA_ARGS__)
#define NAMED_BYTES (16 * MTU)
#define HIGHEST_IOVA (UINT64_MAX - NAMED_BYTES + 1)
#define LAST_DOMAIN (MROCE_MAX_DOMAINS - 1)

static struct mroce_mr *register_with(const struct end *end, void *address,
				      const struct mroce_mr_options *options)
{
	struct mroce_mr *mr;

	assert_ok(mroce_mr_register(end->context, address, NAMED_BYTES, options, &mr));
	return mr;
}

static struct mroce_mr *name(const struct end *end, void *address, uint64_t iova, uint32_t flags)
{
	struct mroce_mr *mr = register_with(
		end, address,
		MR(.access = REMOTE_RIGHTS, .flags = MROCE_MR_IOVA | flags, .iova = iova));

	assert_ptr_equal(mroce_mr_address(mr), address);
	assert_int_equal(mroce_mr_iova(mr), iova);
	return mr;
}

static void use_by_iova(uint8_t *source, uint8_t *target, uint64_t iova, uint32_t flags)
{
	const uint32_t last_word = NAMED_BYTES - sizeof(uint64_t);
	struct mroce_mr *local = name(&client, source, iova, flags);
	struct mroce_mr *remote = name(&server, target, iova, flags);
	struct mroce_receive_request receive = {.id = 2,
						.buffer = mroce_mr_buffer(remote, 0, NAMED_BYTES)};
	struct mroce_send_request request = {
		.buffer = {(void *)(uintptr_t)iova, NAMED_BYTES, mroce_mr_key(local)},
		.remote_address = iova,
		.remote_key = mroce_mr_key(remote),
		.operand = 5,
	};
	const enum mroce_opcode opcodes[] = {MROCE_OP_WRITE, MROCE_OP_READ, MROCE_OP_SEND};

	assert_returns(mroce_qp_post_receive(server.qp, &receive, 1), 1);
	for (size_t i = 0; i < ARRAY_LENGTH(opcodes); i++) {
		request.opcode = opcodes[i];
		fill(source, NAMED_BYTES);
		fill(target, NAMED_BYTES);
		complete(request);
		assert_memory_equal(target, source, NAMED_BYTES);
	}
	expect_completion(&server, 2, MROCE_STATUS_SUCCESS);
	request.opcode = MROCE_OP_FETCH_ADD;
	request.buffer = mroce_mr_buffer(local, 0, sizeof(uint64_t));
	request.remote_address += last_word;
	complete(request);
	assert_int_equal(word_at(source), word_at(source + last_word));
	assert_int_equal(word_at(target + last_word), word_at(source) + 5);
}

TEST(iova__names_each_kind_of_memory_at_both_ends)
{
	const uint64_t iovas[] = {0, 0x1238, HIGHEST_IOVA};

	for (size_t i = 0; i < ARRAY_LENGTH(iovas); i++) {
		use_by_iova(client.bytes + 8, server.bytes + 16, iovas[i], 0);
		use_by_iova(new_heap_memory(NAMED_BYTES), new_heap_memory(NAMED_BYTES), iovas[i],
			    0);
		use_by_iova(new_heap_memory(NAMED_BYTES), new_heap_memory(NAMED_BYTES), iovas[i],
			    MROCE_MR_REMAP);
	}
}

TEST(iova__takes_the_place_of_the_address_for_peers)
{
	is_refused_by_server(aimed_at(request_for(2, MROCE_OP_WRITE, 0, LENGTH),
				      name(&server, server.bytes, 0, 0), 0));
}

TEST(iova__takes_the_place_of_the_address_in_work_requests)
{
	struct mroce_send_request request = request_for(2, MROCE_OP_WRITE, 0, LENGTH);

	request.buffer.key = mroce_mr_key(name(&client, client.bytes, 0, 0));
	is_refused(request, MROCE_STATUS_LOCAL_PROTECTION, MROCE_EVENT_PEER_LOST);
}

TEST(register__refuses_wrong_flags_iovas_and_domains)
{
	uint8_t *kinds[] = {client.bytes, new_heap_memory(NAMED_BYTES)};
	const struct mroce_mr_options *wrong[] = {
		MR(.flags = MROCE_MR_REMAP << 1),
		MR(.iova = 8),
		MR(.flags = MROCE_MR_IOVA, .iova = HIGHEST_IOVA + 1),
		MR(.flags = MROCE_MR_IOVA, .iova = 4, .access = MROCE_ACCESS_REMOTE_ATOMIC),
		MR(.flags = MROCE_MR_IOVA | MROCE_MR_REMAP, .iova = 4,
		   .access = MROCE_ACCESS_REMOTE_ATOMIC),
		MR(.domain = MROCE_MAX_DOMAINS),
	};
	struct mroce_mr *mr;

	for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++) {
		assert_returns(
			mroce_mr_register(client.context, kinds[0], NAMED_BYTES, wrong[i], &mr),
			-EINVAL);
		assert_returns(
			mroce_mr_register(client.context, kinds[1], NAMED_BYTES, wrong[i], &mr),
			-EINVAL);
		assert_returns(mroce_mr_alloc(client.context, NAMED_BYTES, wrong[i], &mr), -EINVAL);
	}
	register_with(&client, kinds[0], MR(.flags = MROCE_MR_IOVA, .iova = 4));
	register_with(&client, kinds[1], MR(.flags = MROCE_MR_IOVA, .iova = 4));
}

TEST(mapped_length__is_all_or_nothing_without_remapping)
{
	assert_int_equal(mroce_mr_mapped_length(client.mr), REGION_BYTES);
	assert_int_equal(
		mroce_mr_mapped_length(register_with(&client, new_heap_memory(NAMED_BYTES), NULL)),
		0);
}

static struct mroce_mr *in_domain(const struct end *end, uint32_t domain)
{
	struct mroce_mr *mr;

	assert_ok(mroce_mr_register(end->context, end->bytes, REGION_BYTES,
				    MR(.access = REMOTE_RIGHTS, .domain = domain), &mr));
	return mr;
}

static void enter_domains(void)
{
	client.mr = in_domain(&client, 1);
	server.mr = in_domain(&server, LAST_DOMAIN);
	reconnect(QP(.domain = 1), QP(.domain = LAST_DOMAIN));
}

TEST(domain__need_not_be_the_peers)
{
	enter_domains();
	exercise(MROCE_OP_WRITE, LENGTH);
	exercise(MROCE_OP_READ, LENGTH);
	exercise(MROCE_OP_SEND, LENGTH);
}

TEST(domain__keeps_a_key_from_the_peers_of_other_qps)
{
	const enum mroce_opcode opcodes[] = {MROCE_OP_WRITE, MROCE_OP_READ, MROCE_OP_FETCH_ADD};

	for (uint32_t i = 0; i < ARRAY_LENGTH(opcodes); i++) {
		enter_domains();
		is_refused_by_server(
			aimed_at(request_for(2, opcodes[i], 0, 8), in_domain(&server, i), 0));
	}
}

TEST(domain__keeps_a_key_from_the_requests_of_other_qps)
{
	struct mroce_send_request request = request_for(2, MROCE_OP_WRITE, 0, LENGTH);

	request.buffer.key = mroce_mr_key(in_domain(&client, 1));
	is_refused(request, MROCE_STATUS_LOCAL_PROTECTION, MROCE_EVENT_PEER_LOST);
}

TEST(domain__keeps_a_key_from_the_receives_of_other_qps)
{
	server.mr = in_domain(&server, 1);
	post_receive(&server, 2, 0, LENGTH);
	post(request_for(1, MROCE_OP_SEND, 0, LENGTH));
	expect_completion(&client, 1, MROCE_STATUS_REMOTE_OPERATION);
	expect_completion(&server, 2, MROCE_STATUS_LOCAL_PROTECTION);
	assert_zeroed(server.bytes, LENGTH);
}
