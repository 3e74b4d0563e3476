#include "cli/capture/reader.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/clock.h"
#include "base/error.h"

#define ANSWER_TIMEOUT_S 10

static int ask(int fd, struct mrc_request request, struct descriptors *descriptors)
{
	struct mrc_response response = {0};

	request.version = MRC_CONTROL_VERSION;
	if (channel_send(fd, &request, sizeof(request), NULL) ||
	    channel_receive(fd, &response, sizeof(response), descriptors, 0) <= 0)
		return FAIL(EPIPE, "mroced does not answer; check that it is running");
	return response.error
		       ? FAIL(-response.error, "%.*s", MRC_MESSAGE_BYTES - 1, response.message)
		       : 0;
}

/* Capturing is no part of libmroce's interface, so this speaks to the daemon itself. */
static int dial(struct reader *reader)
{
	struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_S};
	struct sockaddr_un address;
	int error = channel_address(&address, channel_default_path());

	if (error)
		return error;
	reader->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (reader->socket < 0 ||
	    setsockopt(reader->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout)) ||
	    connect(reader->socket, (struct sockaddr *)&address, sizeof(address)))
		return FAIL_ERRNO("cannot reach mroced at %s", address.sun_path);
	return ask(reader->socket,
		   (struct mrc_request){.type = MRC_REQUEST_HELLO, .process = "mroce capture"},
		   NULL);
}

static int map_file(struct reader *reader, int fd)
{
	size_t bytes = reader->ring_bytes;
	struct mrc_tap_file *file =
		mmap(NULL, MRC_TAP_MIN_RING + 2 * bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (file == MAP_FAILED || mmap((uint8_t *)file + MRC_TAP_MIN_RING + bytes, bytes, PROT_READ,
				       MAP_SHARED | MAP_FIXED, fd, MRC_TAP_MIN_RING) == MAP_FAILED)
		return FAIL_ERRNO("cannot map the daemon's buffer");
	reader->file = file;
	reader->rings[reader->ring_count++] = (struct tap_ring){
		&file->consumed, &file->produced, (uint8_t *)file + MRC_TAP_MIN_RING, 0};
	return 0;
}

/* A page for each position, and then the ring twice. */
static int map_ring_buffer(struct reader *reader, int fd)
{
	size_t page = (size_t)getpagesize();
	void *consumer = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *producer = mmap(NULL, page + 2 * (size_t)reader->ring_bytes, PROT_READ, MAP_SHARED,
			      fd, (off_t)page);

	if (consumer == MAP_FAILED || producer == MAP_FAILED)
		return FAIL_ERRNO("cannot map XDP's buffer");
	reader->rings[reader->ring_count++] =
		(struct tap_ring){consumer, producer, (uint8_t *)producer + page, 0};
	return 0;
}

static size_t most_records(const struct reader *reader)
{
	return ARRAY_LENGTH(reader->rings) *
	       (reader->ring_bytes / mrc_tap_entry_bytes(sizeof(struct mrc_tap_record)));
}

int reader_open(struct reader *reader, const struct mrc_capture_request *request)
{
	struct descriptors rings = {{-1}, 0};

	*reader = (struct reader){.ring_bytes = request->ring_bytes};
	reader->due = calloc(most_records(reader), sizeof(const struct mrc_tap_record *));

	int error = reader->due ? dial(reader) : FAIL(ENOMEM, "out of memory");

	if (!error)
		error = ask(reader->socket,
			    (struct mrc_request){.type = MRC_REQUEST_CAPTURE, .capture = *request},
			    &rings);
	if (!error)
		error = map_file(reader, rings.fd[0]);
	if (!error && rings.count > 1)
		error = map_ring_buffer(reader, rings.fd[1]);
	descriptors_close(&rings);
	return error;
}

/* What a round has seen of one ring. */
struct scan {
	uint64_t end;
	uint64_t first_kept;
	bool is_blocked; /* by a record that is still being written */
};

/*
 * Adds the records from before `horizon` to those that are due. A ring is not quite in order, so
 * one that has to wait keeps others behind it that were passed on in an earlier round.
 */
static struct scan scan_ring(struct reader *reader, const struct tap_ring *ring, uint64_t horizon)
{
	struct scan scan = {.end = mrc_load(ring->produced)};

	scan.first_kept = scan.end;
	for (uint64_t at = *ring->consumed, next; at < scan.end; at = next) {
		const uint8_t *entry = ring->bytes + (at & (reader->ring_bytes - 1));
		const struct mrc_tap_record *record = (const void *)(entry + MRC_TAP_HEADER_BYTES);
		uint32_t word = mrc_load((const uint32_t *)entry);

		next = at + mrc_tap_entry_bytes(word & ~(MRC_TAP_BUSY | MRC_TAP_DISCARDED));
		scan.is_blocked |= !!(word & MRC_TAP_BUSY);
		if (word & (MRC_TAP_BUSY | MRC_TAP_DISCARDED))
			continue;
		if (record->time >= horizon)
			scan.first_kept = MIN(scan.first_kept, at);
		else if ((at >= ring->scanned || record->time >= reader->horizon) &&
			 reader->due_count < most_records(reader))
			reader->due[reader->due_count++] = record;
	}
	return scan;
}

static int compare_times(const void *one, const void *other)
{
	uint64_t a = (*(const struct mrc_tap_record *const *)one)->time;
	uint64_t b = (*(const struct mrc_tap_record *const *)other)->time;

	return (a > b) - (a < b);
}

void reader_take(struct reader *reader, bool is_last, record_fn *on_record, void *context)
{
	uint64_t horizon = is_last ? NEVER : clock_now();
	struct scan scans[ARRAY_LENGTH(reader->rings)];
	uint32_t count = reader->ring_count;

	reader->due_count = 0;
	for (uint32_t i = 0; i < count; i++) {
		scans[i] = scan_ring(reader, &reader->rings[i], horizon);
		if (scans[i].is_blocked && !is_last)
			return;
	}
	qsort(reader->due, reader->due_count, sizeof(const struct mrc_tap_record *), compare_times);
	for (size_t i = 0; i < reader->due_count && on_record(context, reader->due[i]); i++)
		continue;
	reader->horizon = horizon;
	for (uint32_t i = 0; i < count; i++) {
		reader->rings[i].scanned = scans[i].end;
		mrc_store(reader->rings[i].consumed, scans[i].first_kept);
	}
}

uint64_t reader_stop(struct reader *reader)
{
	struct mrc_request goodbye = {.version = MRC_CONTROL_VERSION, .type = MRC_REQUEST_GOODBYE};
	struct mrc_response nothing;

	/* The daemon hangs up once it has taken the tap away. */
	if (!channel_send(reader->socket, &goodbye, sizeof(goodbye), NULL))
		channel_receive(reader->socket, &nothing, sizeof(nothing), NULL, 0);
	close_fd(&reader->socket);
	return mrc_load(&reader->file->dropped);
}
