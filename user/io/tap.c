#include "io/tap.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "io/maps.h"
#include "io/port.h"

_Static_assert(PORT_MAX_FRAME <= MRC_TAP_MAX_SNAP, "any frame can be had whole");

struct tap {
	struct maps *maps;
	struct mrc_tap_filter filter;
	struct mrc_tap_file *file;
	uint32_t ring_bytes;
	bool has_kernel_ring;
	pthread_mutex_t lock; /* of `produced` */
	uint64_t produced;    /* the reader could change the file's */
};

static size_t file_bytes(const struct tap *tap)
{
	return MRC_TAP_MIN_RING + (size_t)tap->ring_bytes;
}

static uint8_t *place_in_ring(const struct tap *tap, uint64_t position)
{
	return (uint8_t *)tap->file + MRC_TAP_MIN_RING + (position & (tap->ring_bytes - 1));
}

static void copy_in(struct tap *tap, uint64_t position, const void *bytes, size_t length)
{
	size_t first = MIN(length, tap->ring_bytes - (position & (tap->ring_bytes - 1)));

	memcpy(place_in_ring(tap, position), bytes, first);
	memcpy(place_in_ring(tap, 0), (const uint8_t *)bytes + first, length - first);
}

static bool reserve(struct tap *tap, uint32_t length, uint64_t *position)
{
	pthread_mutex_lock(&tap->lock);
	*position = tap->produced;

	uint64_t end = *position + mrc_tap_entry_bytes(length);
	bool has_room = end - mrc_load(&tap->file->consumed) <= tap->ring_bytes;

	if (has_room) {
		mrc_store((uint32_t *)place_in_ring(tap, *position), length | MRC_TAP_BUSY);
		tap->produced = end;
		mrc_exchange(&tap->file->produced, end);
	}
	pthread_mutex_unlock(&tap->lock);
	return has_room;
}

static bool is_selected(const struct tap *tap, uint32_t port, const uint8_t *frame, uint32_t length)
{
	struct mrc_envelope envelope;
	struct mrc_base_header base = {0};
	int32_t payload = mrc_parse_frame(&envelope, frame, length);

	if (payload < 0)
		return false;
	memcpy(&base, frame + mrc_envelope_bytes(&envelope), MIN((size_t)payload, sizeof(base)));
	return mrc_tap_selects(&tap->filter, port, &envelope, &base, (uint32_t)payload);
}

void tap_frame(struct tap *tap, uint32_t port, const uint8_t *frame, uint32_t length)
{
	uint64_t *dropped = &tap->maps->tables.config->tap_dropped;
	struct mrc_tap_record record = {.length = length,
					.captured = MIN(length, tap->filter.snap_length)};
	uint32_t record_bytes = (uint32_t)sizeof(record) + record.captured;
	uint64_t position;

	if (!is_selected(tap, port, frame, length))
		return;
	if (!reserve(tap, record_bytes, &position)) {
		mrc_fetch_add(dropped, 1);
		return;
	}
	record.time = clock_now();
	record.dropped = mrc_peek(dropped);
	copy_in(tap, position + MRC_TAP_HEADER_BYTES, &record, sizeof(record));
	copy_in(tap, position + MRC_TAP_HEADER_BYTES + sizeof(record), frame, record.captured);
	mrc_store((uint32_t *)place_in_ring(tap, position), record_bytes);
}

static int open_file(struct tap *tap, struct descriptors *rings)
{
	int fd = memfd_create("mroce-capture", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	rings->fd[rings->count++] = fd;
	/* Sealed, or the reader could shrink it and fault the daemon. */
	if (fd < 0 || ftruncate(fd, (off_t)file_bytes(tap)) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))
		return FAIL_ERRNO("the daemon cannot make a buffer for the capture");

	void *memory = mmap(NULL, file_bytes(tap), PROT_READ | PROT_WRITE,
			    MAP_SHARED | MAP_POPULATE, fd, 0);

	if (memory == MAP_FAILED)
		return FAIL(errno,
			    "the daemon cannot map the capture's buffer: %m; lower --buffer");
	tap->file = memory;
	return 0;
}

static int open_kernel_ring(struct tap *tap, struct descriptors *rings)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_RINGBUF, "captured_frames", 0, 0, tap->ring_bytes,
				NULL);
	uint32_t slot = 0;

	rings->fd[rings->count++] = fd;
	tap->maps->reach->taps = 1;
	if (fd < 0 || bpf_map_update_elem(tap->maps->fd[MAP_TAP], &slot, &fd, BPF_ANY))
		return FAIL(errno, "the kernel has no buffer for the capture: %m; lower --buffer");
	tap->has_kernel_ring = true;
	return 0;
}

int tap_open(struct maps *maps, const struct mrc_tap_filter *filter, uint32_t ring_bytes,
	     struct descriptors *rings, struct tap **opened)
{
	struct mrc_config *config = maps->tables.config;
	struct tap *tap = malloc(sizeof(*tap));

	if (!tap)
		return FAIL(ENOMEM, "the daemon is out of memory");
	*tap = (struct tap){.maps = maps,
			    .filter = *filter,
			    .ring_bytes = ring_bytes,
			    .lock = PTHREAD_MUTEX_INITIALIZER};

	int error = open_file(tap, rings);

	if (!error && maps->fd[MAP_TAP] >= 0)
		error = open_kernel_ring(tap, rings);
	if (error) {
		tap_close(tap);
		return error;
	}

	struct mrc_tap_filter still_off = *filter;

	still_off.snap_length = 0;
	config->tap = still_off;
	config->tap_dropped = 0;
	mrc_store(&config->tap.snap_length, filter->snap_length);
	*opened = tap;
	return 0;
}

void tap_close(struct tap *tap)
{
	struct mrc_config *config = tap->maps->tables.config;
	uint32_t slot = 0;

	mrc_store(&config->tap.snap_length, 0);
	if (tap->has_kernel_ring)
		bpf_map_delete_elem(tap->maps->fd[MAP_TAP], &slot);
	if (tap->file) {
		mrc_store(&tap->file->dropped, mrc_load(&config->tap_dropped));
		munmap(tap->file, file_bytes(tap));
	}
	free(tap);
}
