#include "user.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "rig.h"

#define CLOSE_PATIENCE_MS 2000

struct user users[USERS];

static void forget(struct user *user)
{
	memset(user, 0, sizeof(*user));
	user->fd = user->event_fd = -1;
}

void users_begin(void)
{
	for (uint32_t i = 0; i < USERS; i++)
		forget(&users[i]);
}

void user_hang_up(struct user *user)
{
	close_fd(&user->fd);
	close_fd(&user->event_fd);
	if (user->doorbell)
		munmap(user->doorbell, sizeof(*user->doorbell));
	for (uint32_t i = 0; i < user->channel_count; i++)
		close_fd(&user->channels[i].fd);
	for (uint32_t i = 0; i < user->record_count; i++) {
		if (user->records[i].memory)
			munmap(user->records[i].memory, user->records[i].bytes);
	}
	forget(user);
}

void users_hang_up(void)
{
	for (uint32_t i = 0; i < USERS; i++)
		user_hang_up(&users[i]);
}

void user_dial(struct user *user)
{
	user_hang_up(user);
	user->fd = rig_connect();
}

static struct record *find(struct user *user, uint64_t id)
{
	for (struct record *record = user->records; record < user->records + user->record_count;
	     record++) {
		if (record->id == id && !record->is_gone)
			return record;
	}
	return NULL;
}

/* For an object that a request has used with success. */
static struct record *owned(struct user *user, uint64_t id, enum object_kind kind)
{
	struct record *record = find(user, id);

	CHECK(record && record->kind == kind);
	return record;
}

struct record *user_pick(struct user *user, enum object_kind kind, struct input *input)
{
	struct record *found = NULL;
	uint32_t skip = input_below(input, 4);

	for (uint32_t i = user->record_count; i--;) {
		if (user->records[i].kind != kind || user->records[i].is_gone)
			continue;
		found = &user->records[i];
		if (!skip--)
			break;
	}
	return found;
}

static struct record *add_record(struct user *user, enum object_kind kind,
				 const struct mrc_response *response)
{
	struct record *record = &user->records[user->record_count++];

	CHECK(response->object && !find(user, response->object));
	*record = (struct record){.id = response->object, .kind = kind, .number = response->number};
	return record;
}

static uint8_t *locate(struct user *user, const struct mrc_location *location, uint64_t bytes)
{
	const struct record *piece = owned(user, location->piece, OBJECT_PIECE);

	CHECK(bytes <= piece->bytes && location->offset <= piece->bytes - bytes);
	return piece->memory + location->offset;
}

static struct queue queue_of(struct user *user, const struct mrc_queue_request *request)
{
	uint64_t bytes = mrc_ring_bytes(request->depth, request->entry_bytes);

	return (struct queue){(struct mrc_ring_header *)locate(user, &request->ring, bytes),
			      request->depth, request->entry_bytes};
}

static void *map(int fd, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static int take_descriptor(struct descriptors *descriptors)
{
	int fd = descriptors->fd[0];

	CHECK(descriptors->count);
	descriptors->fd[0] = -1;
	return fd;
}

static void note_tag(struct user *user, const struct mrc_tag_request *request, uint32_t index)
{
	owned(user, request->send_cq, OBJECT_CQ);
	owned(user, request->receive_cq, OBJECT_CQ);
	user->tags[user->tag_count++] = (struct tag_record){
		.sends = queue_of(user, &request->sends),
		.receives = queue_of(user, &request->receives),
		.srq = request->srq ? owned(user, request->srq, OBJECT_SRQ) : NULL,
		.index = index,
	};
}

static void note_region(struct user *user, const struct mrc_region_request *request, uint32_t key)
{
	if (request->location.piece)
		locate(user, &request->location, request->length);
	if (user->buffer_count < MAX_BUFFERS)
		user->buffers[user->buffer_count++] =
			(struct mrc_segment){request->address, (uint32_t)request->length, key};
}

static void note_creation(struct user *user, const struct mrc_request *request,
			  const struct mrc_response *response, struct descriptors *descriptors)
{
	const struct mrc_cq_request *cq = &request->cq;
	struct record *record;

	switch (request->type) {
	case MRC_REQUEST_PIECE_CREATE:
		CHECK(descriptors->count == 1);
		record = add_record(user, OBJECT_PIECE, response);
		record->bytes = request->piece_bytes;
		record->memory = map(descriptors->fd[0], record->bytes);
		break;
	case MRC_REQUEST_REGION_CREATE:
		add_record(user, OBJECT_REGION, response);
		note_region(user, &request->region, response->number);
		break;
	case MRC_REQUEST_CQ_CREATE:
		add_record(user, OBJECT_CQ, response)->queue = queue_of(
			user, &(struct mrc_queue_request){cq->ring, cq->depth, MRC_CELL_BYTES});
		break;
	case MRC_REQUEST_SRQ_CREATE:
		record = add_record(user, OBJECT_SRQ, response);
		record->queue = queue_of(user, &request->srq);
		record->number = response->doorbell_index;
		break;
	case MRC_REQUEST_QP_CREATE:
		add_record(user, OBJECT_QP, response);
		note_tag(user, &request->qp.tag, response->doorbell_index);
		break;
	case MRC_REQUEST_LISTENER_CREATE:
		add_record(user, OBJECT_LISTENER, response);
		break;
	default:
		CHECK(!response->object);
	}
}

static bool names_qp(uint32_t type)
{
	return (type >= MRC_REQUEST_QP_CONNECT && type <= MRC_REQUEST_QP_QUERY) ||
	       (type >= MRC_REQUEST_TAG_CREATE && type <= MRC_REQUEST_QP_RESET) ||
	       (type >= MRC_REQUEST_QP_CONFIGURE && type <= MRC_REQUEST_TAG_DESTROY);
}

static void note_success(struct user *user, const struct mrc_request *request,
			 const struct mrc_response *response, struct descriptors *descriptors)
{
	uint32_t type = request->type;

	CHECK(request->version == MRC_CONTROL_VERSION && !user->doorbell == !type);
	if (names_qp(type))
		owned(user, request->object, OBJECT_QP);
	note_creation(user, request, response, descriptors);
	if (type == MRC_REQUEST_HELLO) {
		CHECK(descriptors->count == 4);
		user->event_fd = take_descriptor(descriptors);
		user->doorbell = map(descriptors->fd[1], sizeof(*user->doorbell));
	} else if (type == MRC_REQUEST_DESTROY) {
		struct record *record = find(user, request->object);

		CHECK(record);
		record->is_gone = true;
	} else if (type == MRC_REQUEST_CQ_GROW) {
		owned(user, request->object, OBJECT_CQ);
	} else if (type == MRC_REQUEST_TAG_CREATE) {
		note_tag(user, &request->tag, response->doorbell_index);
	} else if (type == MRC_REQUEST_QP_CONNECT || type == MRC_REQUEST_PING) {
		user->channels[user->channel_count++].fd = take_descriptor(descriptors);
	}
}

/* Returns the length, zero at the end, or -EAGAIN. */
static ssize_t receive_response(int fd, struct mrc_response *response,
				struct descriptors *descriptors)
{
	ssize_t length = channel_receive(fd, response, sizeof(*response), descriptors,
					 MSG_DONTWAIT | MSG_TRUNC);

	if (length <= 0)
		return length == -EAGAIN ? length : 0;
	CHECK(length == sizeof(*response) && response->error <= 0);
	CHECK(!response->error || (response->message[0] && !descriptors->count));
	CHECK(memchr(response->message, 0, sizeof(response->message)));
	CHECK(response->private_data.length <= MROCE_MAX_PRIVATE_DATA);
	return length;
}

bool user_send(struct user *user, struct letter *letter)
{
	int error = channel_send(user->fd, letter, letter->length, &letter->descriptors);

	descriptors_close(&letter->descriptors);
	return !error;
}

static bool has_room(const struct user *user)
{
	return user->record_count < MAX_RECORDS && user->tag_count < MAX_TAG_RECORDS &&
	       user->channel_count < MAX_CHANNELS;
}

/* A goodbye, an empty message and a descriptor that nobody asked for each end the connection. */
static bool is_parting(const struct letter *letter)
{
	struct mrc_request seen = {0};

	memcpy(&seen, &letter->request, MIN(letter->length, sizeof(seen)));
	return !letter->length || seen.type == MRC_REQUEST_GOODBYE ||
	       letter->descriptors.count > (seen.type == MRC_REQUEST_SPACE_OPEN);
}

void user_call(struct user *user, struct letter *letter)
{
	bool must_part = is_parting(letter);
	bool has_descriptor = letter->descriptors.count;
	struct descriptors descriptors;
	struct mrc_response response;

	if (user->fd < 0 || !has_room(user)) {
		descriptors_close(&letter->descriptors);
		return;
	}
	CHECK(user_send(user, letter));
	rig_settle();

	ssize_t length = receive_response(user->fd, &response, &descriptors);

	if (length == -EAGAIN) {
		rig_hold(false);
		rig_settle();
		length = receive_response(user->fd, &response, &descriptors);
	}
	CHECK(must_part ? !length : length > 0);
	if (length && !response.error) {
		CHECK(letter->length == sizeof(letter->request));
		note_success(user, &letter->request, &response, &descriptors);
	}
	descriptors_close(&descriptors);
	/* So does a descriptor that was refused, but after the response. */
	must_part = must_part || (has_descriptor && response.error);
	if (must_part) {
		rig_hold(false);
		rig_settle();
	}
	CHECK(receive_response(user->fd, &response, &descriptors) == (must_part ? 0 : -EAGAIN));
	if (must_part)
		user_hang_up(user);
}

static void read_channel(struct channel *channel)
{
	struct descriptors descriptors;
	struct mrc_response response;
	ssize_t length;

	while ((length = receive_response(channel->fd, &response, &descriptors)) > 0) {
		CHECK(!channel->is_answered && !descriptors.count);
		channel->is_answered = true;
		/* Any process that lists /proc/PID/fd can keep the daemon's end open for a moment.
		 */
		poll(&(struct pollfd){channel->fd, POLLIN, 0}, 1, CLOSE_PATIENCE_MS);
	}
	CHECK(!length || !channel->is_answered);
	if (!length)
		close_fd(&channel->fd);
}

static void check_event(const struct user *user, const struct mrc_event *event)
{
	uint32_t i = 0;

	CHECK(event->type && event->type <= MROCE_EVENT_REQUEST_WITHDRAWN);
	CHECK(event->message[0] && memchr(event->message, 0, sizeof(event->message)));
	CHECK(event->private_data.length <= MROCE_MAX_PRIVATE_DATA);
	while (i < user->record_count && user->records[i].id != event->object)
		i++;
	CHECK(i < user->record_count);
}

void user_read(struct user *user)
{
	struct mrc_event event;

	while (channel_receive(user->event_fd, &event, sizeof(event), NULL, MSG_DONTWAIT) > 0) {
		check_event(user, &event);
		if (event.type == MROCE_EVENT_CONNECT_REQUEST)
			user->offers[user->offer_count++ % MAX_OFFERS] = event.request;
	}
	for (uint32_t i = 0; i < user->channel_count; i++) {
		if (user->channels[i].fd >= 0)
			read_channel(&user->channels[i]);
	}
}
