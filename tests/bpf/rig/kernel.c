/*
 * The production XDP object, run with BPF_PROG_TEST_RUN and attached to nothing. A test run's frame
 * arrives on queue 0 of the loopback interface, so that is where the AF_XDP socket is bound.
 */
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <libgen.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/channel.h"
#include "base/error.h"
#include "check.h"
#include "io/maps.h"
#include "io/xdp_port.h"
#include "target.h"

/* Not zero, so that a socket's key differs from its queue. */
#define PORT_NUMBER 3
#define LOOPBACK_INDEX 1

static struct program program = {.fd = -1, .claim_fd = -1};
static struct maps maps;
static struct port port;
static struct piece_map ring_piece = {.fd = -1};
static struct piece_map data_piece = {.fd = -1};
static struct ring_buffer *wakes;
static struct mrc_counters totals;
static struct xdp_md shape; /* `data_end` is the length of a frame's linear part, if set */

static void must(int error)
{
	if (error)
		check_fail("%s", error_message());
}

int kernel_set_link(bool is_up)
{
	struct ifreq request = {.ifr_name = "lo", .ifr_flags = is_up ? IFF_UP : 0};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int error =
		ioctl(fd, SIOCSIFFLAGS, &request) ? FAIL_ERRNO("cannot set the state of lo") : 0;

	close_fd(&fd);
	return error;
}

static int enter_namespace(void)
{
	if (unshare(CLONE_NEWNET))
		return FAIL(errno, "cannot make a network namespace: %m; run this test as root");
	return kernel_set_link(true);
}

static int load_program(void)
{
	char self[PATH_MAX] = "";
	char path[PATH_MAX + 32];

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return FAIL_ERRNO("cannot find this program's path");
	snprintf(path, sizeof(path), "%s/../lib/mroce/mroce.bpf.o", dirname(self));

	int error = program_load(&program, path);

	return error ? error : maps_open(&maps, &program);
}

static void add_chunks(struct growing_table *table, uint32_t chunks)
{
	mrc_handle handle;

	while (!table->chunks->chunk[chunks - 1])
		must(maps_take_entry(&maps, table, &handle));
}

static int add_piece(uint32_t slot, struct piece_map *piece)
{
	int error = maps_create_piece(&maps, slot, PIECE_BYTES, piece);

	maps.tables.pieces[slot] = piece->memory;
	return error;
}

static int ignore_record(void *context UNUSED, void *data UNUSED, size_t size UNUSED)
{
	return 0;
}

int kernel_open(void)
{
	static const struct nic loopback = {.name = "lo", .queues = {1, 1}};

	if (enter_namespace() || load_program() ||
	    xdp_port_open(&port, &loopback, 1500, false, (struct xsk_polling){0}) ||
	    add_piece(RING_PIECE, &ring_piece) || add_piece(DATA_PIECE, &data_piece))
		return -1;
	wakes = ring_buffer__new(maps.fd[MAP_WAKE], ignore_record, NULL, NULL);
	return wakes ? 0 : FAIL_ERRNO("cannot read mroce_wake");
}

void kernel_close(void)
{
	ring_buffer__free(wakes);
	maps_doom_piece(&maps, RING_PIECE);
	maps_doom_piece(&maps, DATA_PIECE);
	maps_destroy_piece(&maps, &ring_piece);
	maps_destroy_piece(&maps, &data_piece);
	port_close(&port);
	maps_close(&maps);
	program_close(&program);
}

struct port *kernel_port(void)
{
	return &port;
}

int kernel_program_fd(void)
{
	return program.fd;
}

static void set_addresses(uint32_t ifindex, uint16_t vlan_id)
{
	struct mrc_local_address addresses[] = {{.ifindex = ifindex, .vlan_id = vlan_id}, {0}};

	memcpy(&addresses[0].mac, this_host.mac, sizeof(this_host.mac));
	addresses[1] = addresses[0];
	addresses[0].address.word[5] = 0xffff;
	memcpy(&addresses[0].address.word[6], this_host.ipv4, sizeof(this_host.ipv4));
	memcpy(&addresses[1].address, this_host.ipv6, sizeof(this_host.ipv6));
	must(maps_set_addresses(&maps, PORT_NUMBER, addresses, ARRAY_LENGTH(addresses)));
}

void kernel_move_addresses(void)
{
	set_addresses(LOOPBACK_INDEX + 1, 0);
}

void kernel_serve_vlan(uint16_t id)
{
	set_addresses(LOOPBACK_INDEX, id);
}

void kernel_remove_socket(void)
{
	uint32_t key = mrc_socket_key(PORT_NUMBER, 0);

	CHECK_EQUAL(bpf_map_delete_elem(maps.fd[MAP_SOCKETS], &key), 0);
}

static void prepare(uint32_t chunks)
{
	add_chunks(&maps.qps, chunks);
	add_chunks(&maps.tags, chunks);
	set_addresses(LOOPBACK_INDEX, 0);
	must(xdp_port_register(&port, maps.fd[MAP_SOCKETS], PORT_NUMBER));
}

static void read_counts(struct mrc_counters *counts)
{
	struct mrc_counters before = totals;

	must(maps_read_counters(&maps, &totals));
#define SUBTRACT(name, help) counts->name = totals.name - before.name;
	MRC_COUNTERS(SUBTRACT, SUBTRACT)
#undef SUBTRACT
}

/* The CPU that ran the receive core is the one whose gate moved. */
static void read_decoded(struct mrc_packet *decoded)
{
	uint32_t key = 0;

	CHECK_EQUAL(bpf_map_lookup_elem(maps.fd[MAP_CPU], &key, maps.cpu_states), 0);
	for (uint32_t cpu = 0; cpu < maps.cpus; cpu++) {
		const struct mrc_cpu *state = &maps.cpu_states[cpu];
		uint64_t moved = state->gate - maps.gates[cpu];

		maps.gates[cpu] = state->gate;
		if (!moved)
			continue;
		check_number("the gate's count of entries and exits", moved, 2);
		*decoded = state->arrival.packet;
	}
}

static enum fate fate_of(uint32_t action)
{
	static const enum fate fates[] = {
		[XDP_DROP] = DROPPED,
		[XDP_PASS] = PASSED,
		[XDP_TX] = ANSWERED,
		[XDP_REDIRECT] = HANDED_OVER,
	};

	if (action == XDP_ABORTED || action >= ARRAY_LENGTH(fates))
		check_fail("the program returned the action %u", action);
	return fates[action];
}

bool kernel_split_frames(uint32_t linear_bytes)
{
	uint8_t frame[128] = {0};
	struct xdp_md wanted = {.data_end = linear_bytes};
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame),
		    .ctx_in = &wanted, .ctx_size_in = sizeof(wanted));

	if (bpf_prog_test_run_opts(program.fd, &run))
		return false;
	shape = wanted;
	return true;
}

static void take(const struct frame *frame, struct outcome *outcome)
{
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame->bytes, .data_size_in = frame->length,
		    .data_out = outcome->frame.bytes, .data_size_out = FRAME_ROOM);

	if (shape.data_end) {
		run.ctx_in = &shape;
		run.ctx_size_in = sizeof(shape);
	}
	*outcome = (struct outcome){.frame.ip_version = frame->ip_version};
	if (bpf_prog_test_run_opts(program.fd, &run))
		check_fail("BPF_PROG_TEST_RUN failed: %s", strerror(errno));
	outcome->frame.length = run.data_size_out;
	outcome->wakes = (uint32_t)ring_buffer__consume(wakes);
	read_counts(&outcome->counts);
	read_decoded(&outcome->decoded);
	outcome->fate = fate_of(run.retval);
}

const struct target kernel_target = {.name = "kernel",
				     .is_kernel = true,
				     .tables = &maps.tables,
				     .prepare = prepare,
				     .take = take};
