/* Requests that are valid unless the input has them stray, in any field. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "system.h"
#include "user.h"

#define PIECE_BYTES ((uint64_t)2 * MRC_ELEMENT_BYTES)
#define REGION_BYTES (16 * KIB)
#define EDGE_BYTES 1000
#define MAPPED_ADDRESS 0x7f1200000000u
#define ALL_REMOTE_RIGHTS                                                                    \
	(MROCE_ACCESS_REMOTE_WRITE | MROCE_ACCESS_REMOTE_READ | MROCE_ACCESS_REMOTE_ATOMIC | \
	 MROCE_ACCESS_REMOTE_INVALIDATE)

typedef void writer_fn(struct mrc_request *request, struct user *user, struct input *input);

static uint32_t near32(struct input *input, uint64_t usual)
{
	return (uint32_t)input_near(input, usual);
}

/* Numbers are handed out in order, so those near a user's own are often the other's. */
static uint64_t pick_id(struct user *user, enum object_kind kind, struct input *input)
{
	const struct record *record = user_pick(user, kind, input);

	return input_near(input, record ? record->id : 0);
}

static struct user *other_than(const struct user *user)
{
	return &users[user == users];
}

static struct mrc_location place(struct user *user, uint64_t bytes, struct input *input)
{
	struct record *piece = user_pick(user, OBJECT_PIECE, input);
	struct mrc_location location = {0};

	if (piece) {
		location = (struct mrc_location){piece->id, piece->used};
		piece->used += bytes < piece->bytes ? roundup(bytes, MRC_CACHE_LINE) : 0;
		if (input_is_odd(input))
			location.offset = (piece->bytes - bytes) / MRC_CACHE_LINE * MRC_CACHE_LINE;
	}
	location.offset = input_near(input, location.offset);
	location.piece = input_near(input, location.piece);
	return location;
}

static struct mrc_queue_request pick_queue(struct user *user, uint32_t entry_bytes,
					   struct input *input)
{
	static const uint32_t depths[] = {4, 1, 2, 64, 1024};
	struct mrc_queue_request queue = {.depth = near32(input, INPUT_PICK(input, depths))};

	queue.entry_bytes = near32(input, entry_bytes);
	queue.ring = place(user, mrc_ring_bytes(queue.depth, queue.entry_bytes), input);
	return queue;
}

static struct mrc_address pick_address(struct input *input)
{
	static const uint8_t addresses[][sizeof(struct mrc_address)] = {
		{[10] = 0xff, 0xff, 127, 0, 0, 1},
		{[15] = 1},
		{[10] = 0xff, 0xff, 127, 0, 0, 2},
		{[10] = 0xff, 0xff, 192, 0, 2, 1},
		{0xfe, 0x80, [15] = 1},
		{[10] = 0xff, 0xff},
	};
	struct mrc_address address;

	memcpy(&address, INPUT_PICK(input, addresses), sizeof(address));
	if (input_is_odd(input))
		input_fill(input, &address, sizeof(address));
	return address;
}

static uint32_t pick_qp_number(struct user *user, struct input *input)
{
	struct user *owner = input_byte(input) & 1 ? user : other_than(user);
	const struct record *qp = user_pick(owner, OBJECT_QP, input);

	return near32(input, qp ? qp->number : 0);
}

static void write_piece(struct mrc_request *request, struct user *user UNUSED, struct input *input)
{
	request->piece_bytes = input_near(input, PIECE_BYTES << input_below(input, 4));
}

static void write_region(struct mrc_request *request, struct user *user, struct input *input)
{
	struct mrc_region_request *region = &request->region;
	uint8_t kind = input_byte(input);
	bool is_ordinary = kind & 1;

	region->access = input_near(input, ALL_REMOTE_RIGHTS ^ input_below(input, 32));
	region->length = input_near(input, REGION_BYTES);
	region->address =
		input_near(input, is_ordinary ? ORDINARY_BYTES - REGION_BYTES : MAPPED_ADDRESS);
	region->iova = region->address;
	if (!is_ordinary)
		region->location = place(user, region->length, input);
	if (kind & 2)
		region->iova = input_near(input, 0);
	if (kind & 4) {
		region->head = input_near(input, EDGE_BYTES);
		region->tail = input_near(input, EDGE_BYTES);
	}
}

static void write_cq(struct mrc_request *request, struct user *user, struct input *input)
{
	uint32_t can_wake = input_byte(input) & 1;
	struct mrc_queue_request queue = pick_queue(user, MRC_CELL_BYTES, input);

	request->cq = (struct mrc_cq_request){queue.ring, queue.depth, can_wake};
}

static void write_cq_growth(struct mrc_request *request, struct user *user, struct input *input)
{
	request->object = pick_id(user, OBJECT_CQ, input);
	write_cq(request, user, input);
}

static void write_srq(struct mrc_request *request, struct user *user, struct input *input)
{
	request->srq = pick_queue(user, mrc_receive_entry_bytes(QUEUE_SEGMENTS), input);
}

static void pick_tag(struct mrc_tag_request *tag, struct user *user, struct input *input)
{
	uint8_t options = input_byte(input);

	tag->number = near32(input, tag->number);
	tag->flags = near32(input, options & 3);
	tag->srq = options & 4 ? pick_id(user, OBJECT_SRQ, input) : 0;
	tag->has_sequence = options & 8;
	tag->sends = pick_queue(user, mrc_send_entry_bytes(QUEUE_SEGMENTS, 0), input);
	tag->receives = pick_queue(user, mrc_receive_entry_bytes(QUEUE_SEGMENTS), input);
	tag->send_cq = pick_id(user, OBJECT_CQ, input);
	tag->receive_cq = pick_id(user, OBJECT_CQ, input);
	input_fill(input, &tag->sequence, sizeof(tag->sequence));
}

/* Appends the name of any setting and a value of the input's, or leaves the text with no end. */
static void garble_settings(char text[MRC_SETTINGS_BYTES], struct input *input)
{
	uint32_t choice = input_below(input, (uint32_t)settings_count + 1);
	size_t length = strlen(text);
	char value[16] = "";

	input_fill(input, value, input_below(input, sizeof(value)));
	if (choice == settings_count)
		memset(text + length, value[0], MRC_SETTINGS_BYTES - length);
	else
		snprintf(text + length, MRC_SETTINGS_BYTES - length, "%s=%s",
			 settings_list[choice].name, value);
}

static void write_qp(struct mrc_request *request, struct user *user, struct input *input)
{
	static const char *const profiles[] = {"", "default", "spec", "cloud", "unheard-of"};
	struct mrc_qp_request *qp = &request->qp;

	input_settings(input, qp->settings);
	qp->max_mtu = near32(input, pick_mtu(input));
	qp->flows = near32(input, 0);
	if (input_is_odd(input))
		garble_settings(qp->settings, input);
	pick_tag(&qp->tag, user, input);
	if (input_is_odd(input))
		memset(qp->profile, input_byte(input), sizeof(qp->profile));
	else
		snprintf(qp->profile, sizeof(qp->profile), "%s", INPUT_PICK(input, profiles));
}

static void write_qp_name(struct mrc_request *request, struct user *user, struct input *input)
{
	request->object = pick_id(user, OBJECT_QP, input);
}

static void write_tag(struct mrc_request *request, struct user *user, struct input *input)
{
	write_qp_name(request, user, input);
	request->tag.number = user->tag_count;
	pick_tag(&request->tag, user, input);
}

static void write_settings(struct mrc_request *request, struct user *user, struct input *input)
{
	write_qp_name(request, user, input);
	input_settings(input, request->settings);
	if (input_is_odd(input))
		garble_settings(request->settings, input);
}

/* To flush or destroy it, or to give it a sequence. */
static void write_tag_name(struct mrc_request *request, struct user *user, struct input *input)
{
	write_qp_name(request, user, input);
	request->tag.number = near32(input, input_below(input, user->tag_count + 1));
	input_fill(input, &request->tag.sequence, sizeof(request->tag.sequence));
}

static void write_listener(struct mrc_request *request, struct user *user, struct input *input)
{
	request->listener.port = (uint16_t)input_near(input, USER_PORT + (uint64_t)(user - users));
	request->listener.backlog = input_near(input, 2);
	request->listener.flags = input_near(input, input_below(input, 4));
	request->listener.has_address = input_is_odd(input);
	request->listener.address = pick_address(input);
}

static void write_destroy(struct mrc_request *request, struct user *user, struct input *input)
{
	request->object = pick_id(user, input_below(input, OBJECT_KINDS), input);
}

/* Also to accept or reject. */
static void write_connect(struct mrc_request *request, struct user *user, struct input *input)
{
	struct mrc_connect_request *connect = &request->connect;

	user_read(user);
	write_qp_name(request, user, input);
	connect->request = input_near(
		input, user->offers[(user->offer_count - 1 - input_below(input, 4)) % MAX_OFFERS]);
	connect->address = pick_address(input);
	connect->port = (uint16_t)input_near(input, USER_PORT + (user == users));
	connect->timeout_ms = near32(input, 0);
	connect->private_data.length = near32(input, input_byte(input));
}

struct mrc_address pick_port_address(struct input *input)
{
	if (input_is_odd(input))
		return pick_address(input);

	uint32_t address =
		htonl((uint32_t)input_near(input, SANDBOX_DEAD_END + 1 + input_byte(input)));

	return address_from_bytes(&address, sizeof(address));
}

static void pick_paths(struct mrc_attach_request *request, struct input *input)
{
	request->options.path_count = near32(input, input_below(input, 4));
	for (uint32_t i = 0; i < MIN(request->options.path_count, MROCE_MAX_PATHS); i++) {
		struct mrc_address local = pick_address(input);
		struct mrc_address peer =
			input_byte(input) & 1 ? pick_port_address(input) : pick_address(input);

		request->paths[i] = (struct mroce_path){
			near32(input, 0), mrc_address_to_api(&local), mrc_address_to_api(&peer)};
	}
}

static void write_attach(struct mrc_request *request, struct user *user, struct input *input)
{
	struct mroce_attach_options *options = &request->attach.options;

	write_qp_name(request, user, input);
	request->attach.peer_number = pick_qp_number(user, input);
	request->attach.address = pick_address(input);
	options->mtu = near32(input, pick_mtu(input));
	options->peer_flows = near32(input, 0);
	options->peer_window = near32(input, 0);
	options->peer_reads = near32(input, 0);
	input_fill(input, &options->sequence, sizeof(options->sequence));
	options->peer_port_count = input_below(input, MRC_MAX_PORTS + 2);
	if (!options->peer_port_count) {
		pick_paths(&request->attach, input);
		return;
	}
	for (uint32_t i = 0; i < MRC_MAX_PORTS; i++)
		request->attach.ports[i] = pick_port_address(input);
	if (!input_is_odd(input))
		request->attach.address = request->attach.ports[0];
}

static void write_port(struct mrc_request *request, struct user *user UNUSED, struct input *input)
{
	strcpy(request->port.interface, "lo");
	request->port.flags = near32(input, 0);
	if (input_is_odd(input))
		memset(request->port.interface, input_byte(input), sizeof(request->port.interface));
}

static void write_port_number(struct mrc_request *request, struct user *user UNUSED,
			      struct input *input)
{
	request->port_number = near32(input, 0);
}

static void write_peer(struct mrc_request *request, struct user *user UNUSED, struct input *input)
{
	request->peer = pick_address(input);
}

static void write_reset(struct mrc_request *request, struct user *user, struct input *input)
{
	write_qp_name(request, user, input);
	request->reset_flags = near32(input, 0);
}

static void write_ping(struct mrc_request *request, struct user *user, struct input *input)
{
	struct mroce_ping_options *options = &request->ping.options;

	request->ping.address = pick_address(input);
	options->payload_length = pick_length(input);
	options->qp_number = pick_qp_number(user, input);
	options->tag = near32(input, 0);
	options->flow = near32(input, 0);
	options->timeout_ms = near32(input, 0);
}

int ordinary_memory_open(void)
{
	int fd = memfd_create("ordinary", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	CHECK(!ftruncate(fd, ORDINARY_BYTES) && !fcntl(fd, F_ADD_SEALS, F_SEAL_GROW));
	return fd;
}

void letter_write(struct letter *letter, struct user *user, uint32_t type, struct input *input)
{
	static writer_fn *const writers[MRC_REQUEST_TYPES] = {
		[MRC_REQUEST_PIECE_CREATE] = write_piece,
		[MRC_REQUEST_REGION_CREATE] = write_region,
		[MRC_REQUEST_CQ_CREATE] = write_cq,
		[MRC_REQUEST_QP_CREATE] = write_qp,
		[MRC_REQUEST_LISTENER_CREATE] = write_listener,
		[MRC_REQUEST_DESTROY] = write_destroy,
		[MRC_REQUEST_QP_CONNECT] = write_connect,
		[MRC_REQUEST_QP_ACCEPT] = write_connect,
		[MRC_REQUEST_QP_DISCONNECT] = write_qp_name,
		[MRC_REQUEST_QP_QUERY] = write_qp_name,
		[MRC_REQUEST_REJECT] = write_connect,
		[MRC_REQUEST_SRQ_CREATE] = write_srq,
		[MRC_REQUEST_TAG_CREATE] = write_tag,
		[MRC_REQUEST_QP_ATTACH] = write_attach,
		[MRC_REQUEST_QP_RESET] = write_reset,
		[MRC_REQUEST_PING] = write_ping,
		[MRC_REQUEST_PORT_DRAIN] = write_port,
		[MRC_REQUEST_PORT_ENABLE] = write_port,
		[MRC_REQUEST_PORT_QUERY] = write_port_number,
		[MRC_REQUEST_PATH_FIND] = write_peer,
		[MRC_REQUEST_QP_CONFIGURE] = write_settings,
		[MRC_REQUEST_QP_FLUSH] = write_qp_name,
		[MRC_REQUEST_TAG_SEQUENCE] = write_tag_name,
		[MRC_REQUEST_TAG_FLUSH] = write_tag_name,
		[MRC_REQUEST_TAG_DESTROY] = write_tag_name,
		[MRC_REQUEST_QP_CONFIRM] = write_connect,
		[MRC_REQUEST_CQ_GROW] = write_cq_growth,
	};

	memset(letter, 0, sizeof(*letter));
	letter->length = sizeof(letter->request);
	letter->request.version = MRC_CONTROL_VERSION;
	letter->request.type = type;
	if (type < MRC_REQUEST_TYPES && writers[type])
		writers[type](&letter->request, user, input);
	if (type == MRC_REQUEST_SPACE_OPEN)
		letter->descriptors = (struct descriptors){{ordinary_memory_open()}, 1};
}

void user_request(struct user *user, uint32_t type, struct input *input)
{
	struct letter letter;

	letter_write(&letter, user, type, input);
	user_call(user, &letter);
}

void user_furnish(struct user *user)
{
	static const uint32_t types[] = {
		MRC_REQUEST_HELLO,	     MRC_REQUEST_PIECE_CREATE, MRC_REQUEST_SPACE_OPEN,
		MRC_REQUEST_REGION_CREATE,   MRC_REQUEST_CQ_CREATE,    MRC_REQUEST_QP_CREATE,
		MRC_REQUEST_LISTENER_CREATE, MRC_REQUEST_SRQ_CREATE,
	};
	static const uint8_t ordinary = 1;

	user_dial(user);
	for (uint32_t i = 0; i < ARRAY_LENGTH(types); i++)
		user_request(user, types[i], &(struct input){&ordinary, 0});
	user_request(user, MRC_REQUEST_REGION_CREATE, &(struct input){&ordinary, 1});
}
