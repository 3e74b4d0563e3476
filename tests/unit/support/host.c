#include "host.h"

#define DOMAIN 3
#define ALL_BUT_INVALIDATE                                                           \
	(MRC_ACCESS_LOCAL_WRITE | MRC_ACCESS_REMOTE_WRITE | MRC_ACCESS_REMOTE_READ | \
	 MRC_ACCESS_REMOTE_ATOMIC)

/* Far more than any test needs, so that a livelock fails and does not hang. */
#define MAX_ROUNDS 1000000

#define RING_OF(host, ring)                                                                  \
	((struct mrc_ring){                                                                  \
		(uint64_t)((uint8_t *)&(host)->client.ring - (uint8_t *)&(host)->client), 0, \
		HOST_RING_DEPTH, sizeof((host)->client.ring.entries[0])})

static struct host *host_of(struct device *device)
{
	return CONTAINER_OF(device, struct host, device);
}

static uint8_t *next_frame(struct device *device, uint32_t lane UNUSED, uint32_t length)
{
	assert_true(length <= DATAGRAM_MAX_FRAME);
	return host_of(device)->frame;
}

static void commit(struct device *device, uint32_t lane, uint32_t length)
{
	struct host *host = host_of(device);

	host->lane = lane;
	host->on_frame(host->context, host, length);
}

static void on_endpoint_failed(struct device *device, struct endpoint *endpoint)
{
	assert_non_null(endpoint->failure);
	host_of(device)->failures++;
}

static void on_tag_trouble(struct device *device, struct tag *tag)
{
	host_of(device)->troubles[tag->setup.number]++;
}

static void on_echo_response(struct device *device, const struct echo *echo)
{
	struct host *host = host_of(device);

	assert_true(echo->payload_length <= HOST_MAX_ECHO);
	host->echoes++;
	host->echo = *echo;
	host->echo.payload = memcpy(host->echo_payload, echo->payload, echo->payload_length);
}

static void point_tables(struct host *host)
{
	struct tables *tables = &host->tables;

	tables->config = &host->config;
	tables->bell = &host->bell;
	tables->qp_index = &host->qp_index;
	tables->regions = host->regions;
	tables->cqs = host->cqs;
	tables->srqs = &host->shared_srq;
	tables->qps.chunk[0] = (uint8_t *)&host->qp;
	tables->tags.chunk[0] = (uint8_t *)host->shared_tags;
	tables->pieces[0] = (uint8_t *)&host->client;
}

static void add_region(struct host *host, uint32_t key, uint32_t access)
{
	bool is_ordinary = key == HOST_ORDINARY_KEY;

	*tables_region(&host->tables, key) = (struct mrc_region){
		.key = key,
		.access = access,
		.domain = DOMAIN,
		.piece = is_ordinary ? MRC_ORDINARY : 0,
		.address = HOST_REGION_ADDRESS,
		.length = sizeof(host->client.memory),
		.offset = is_ordinary ? (uintptr_t)host->client.memory
				      : offsetof(struct host_client, memory),
	};
}

void host_init(struct host *host, const struct settings *settings, uint32_t qp_number)
{
	static const struct device_ops ops = {
		.next_frame = next_frame,
		.commit = commit,
		.on_endpoint_failed = on_endpoint_failed,
		.on_tag_trouble = on_tag_trouble,
		.on_echo_response = on_echo_response,
	};

	point_tables(host);
	host->config = (struct mrc_config){
		.udp_port = MRC_UDP_PORT,
		.ack_traffic_class = (uint8_t)(settings->ack_dscp << 2),
		.hrnr_backoff = (uint8_t)settings->hrnr_backoff,
	};
	for (uint32_t role = 0; role < HOST_ROLES; role++)
		host->cqs[role].ring = RING_OF(host, completions[role]);
	add_region(host, HOST_KEY, ALL_BUT_INVALIDATE);
	add_region(host, HOST_ORDINARY_KEY, ALL_BUT_INVALIDATE);
	add_region(host, HOST_SPARE_KEY, ALL_BUT_INVALIDATE | MRC_ACCESS_REMOTE_INVALIDATE);
	assert_int_equal(device_init(&host->device, &ops, settings, &host->tables), 0);
	host->counters = &host->device.counters;
	space_init(&host->space, &host->device);
	device_add_srq(&host->device, &host->srq, &host->space, 0,
		       &RING_OF(host, receives[HOST_TAGS]));
	host->qp.number = qp_number;
	host->qp.domain = DOMAIN;
	endpoint_init(&host->endpoint, &host->device, &host->space, mrc_make_handle(0, 0),
		      settings);
}

void host_free(struct host *host)
{
	if (!host->counters)
		return;
	if (!host->has_retired)
		endpoint_remove(&host->endpoint);
	device_remove_srq(&host->device, &host->srq);
	space_free(&host->space);
	device_free(&host->device);
}

void host_add_tag(struct host *host, uint8_t number, uint32_t flags, bool uses_srq)
{
	struct tag_setup setup = {
		.sends = RING_OF(host, sends[number]),
		.receives = RING_OF(host, receives[number]),
		.srq = uses_srq ? &host->srq : NULL,
		.send_cq = HOST_ASKS,
		.receive_cq = HOST_SERVES,
		.index = number,
		.flags = flags,
		.number = number,
	};

	tag_init(&host->tags[number], &host->endpoint, mrc_make_handle(0, number), &setup);
}

static uint32_t claim_slot(struct mrc_ring_header *header)
{
	uint32_t index = header->client_index.value++;

	assert_true(index - mrc_load(&header->device_index.value) < HOST_RING_DEPTH);
	return index % HOST_RING_DEPTH;
}

void host_post_send(struct host *host, uint8_t tag, const struct host_send *send)
{
	host->client.sends[tag].entries[claim_slot(&host->client.sends[tag].header)] = *send;
	mrc_pending_add(&host->doorbell.tags, tag, &host->doorbell.sleeping);
}

void host_post_receive(struct host *host, uint8_t tag, const struct host_receive *receive)
{
	bool is_shared = host->tags[tag].setup.srq;
	uint32_t ring = is_shared ? HOST_TAGS : tag;
	struct mrc_ring_header *header = &host->client.receives[ring].header;
	struct mrc_doorbell *doorbell = &host->doorbell;

	host->client.receives[ring].entries[claim_slot(header)] = *receive;
	if (header->armed.value)
		mrc_pending_add(is_shared ? &doorbell->srqs : &doorbell->tags, is_shared ? 0 : tag,
				&doorbell->sleeping);
}

bool host_poll(struct host *host, enum host_role role, struct mrc_completion_entry *completion)
{
	struct mrc_ring_header *header = &host->client.completions[role].header;
	uint32_t index = header->client_index.value;
	struct mrc_completion_entry *entry =
		&host->client.completions[role].entries[index % host->cqs[role].ring.depth];

	if (host->is_inattentive || mrc_load(&entry->stamp) != index + 1)
		return false;
	*completion = *entry;
	mrc_store(&header->client_index.value, index + 1);
	return true;
}

static void carry_out(const struct copy *copy)
{
	struct atomic_operands *operands = (struct atomic_operands *)copy->bytes;
	void *client = (void *)(uintptr_t)copy->address;
	uint64_t *word = client;

	if (copy->kind == COPY_FROM_CLIENT)
		memcpy(copy->bytes, client, copy->length);
	else if (copy->kind == COPY_TO_CLIENT)
		memcpy(client, copy->bytes, copy->length);
	else if (copy->kind == COPY_FETCH_ADD)
		operands->original = mrc_fetch_add(word, operands->operand);
	else
		operands->original = mrc_compare_swap(word, operands->compare, operands->operand);
}

void host_begin_batch(struct host *host)
{
	space_pause(&host->space, false);
	assert_ptr_equal(space_begin_next(&host->device), &host->space);
	space_pause(&host->space, true);
}

void host_finish_batch(struct host *host)
{
	for (uint32_t i = 0; i < host->space.copy_count; i++) {
		host->space.copies[i].has_failed = host->is_unmapped;
		if (!host->is_unmapped)
			carry_out(&host->space.copies[i]);
	}
	space_finish(&host->space);
}

static bool run_round(struct host *host)
{
	struct device *device = &host->device;
	bool was_busy = device_take_looped(device);

	was_busy |= device_take_doorbell(device, &host->space, &host->doorbell);
	was_busy |= device_take_news(device);
	device_run_timers(device);
	if (space_begin_next(device)) {
		host_finish_batch(host);
		was_busy = true;
	}
	was_busy |= device_can_transmit(device);
	device_transmit(device);
	return was_busy;
}

void host_service(struct host *host)
{
	for (uint32_t rounds = 0; run_round(host); rounds++)
		assert_true(rounds < MAX_ROUNDS);
}
