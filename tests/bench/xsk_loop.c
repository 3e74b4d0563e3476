/*
 * The ceiling of the packet rate: sends one frame again and again by copy-mode AF_XDP, and does
 * nothing else. `count` says how many sink.bpf.c has had on an interface.
 */
#include <err.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include <bpf/bpf.h>
#include <xdp/xsk.h>

#include "../lab/control.h"
#include "base/clock.h"
#include "sink.h"

static const char usage[] = "usage: xsk_loop send INTERFACE FRAME-BYTES MILLISECONDS\n"
			    "       xsk_loop count INTERFACE\n";

enum {
	BATCH = 32, /* what one kick sends in copy mode */
	SLOTS = 256,
	SLOT_BYTES = 2048,
	MAX_MILLISECONDS = 1000000,
	MAX_FRAMES = 2000000000,
};

struct sender {
	struct xsk_umem *umem;
	struct xsk_socket *socket;
	struct xsk_ring_prod fill, transmit;
	struct xsk_ring_cons completions;
};

static int index_of(const char *interface)
{
	unsigned int index = if_nametoindex(interface);

	if (!index)
		errx(EXIT_FAILURE, "there is no interface '%s'", interface);
	return (int)index;
}

static void open_sender(struct sender *sender, const char *interface)
{
	static uint8_t slots[SLOTS][SLOT_BYTES] __attribute__((aligned(65536)));
	const struct ethhdr header = {
		.h_dest = {2, 0, 0, 0, 0, 2},
		.h_source = {2, 0, 0, 0, 0, 1},
		.h_proto = htons(SINK_ETHERTYPE),
	};
	const struct xsk_umem_config memory = {
		.fill_size = SLOTS, .comp_size = SLOTS, .frame_size = SLOT_BYTES};
	const struct xsk_socket_config socket = {.tx_size = SLOTS,
						 .libxdp_flags =
							 XSK_LIBBPF_FLAGS__INHIBIT_PROG_LOAD,
						 .bind_flags = XDP_COPY};

	for (size_t i = 0; i < SLOTS; i++)
		memcpy(slots[i], &header, sizeof(header));
	errno = -xsk_umem__create(&sender->umem, slots, sizeof(slots), &sender->fill,
				  &sender->completions, &memory);
	if (!errno)
		errno = -xsk_socket__create(&sender->socket, interface, 0, sender->umem, NULL,
					    &sender->transmit, &socket);
	if (errno)
		err(EXIT_FAILURE, "cannot open an AF_XDP socket on %s", interface);
}

static void send_frames(const char *interface, uint32_t bytes, uint64_t milliseconds)
{
	struct sender sender;
	uint64_t sent = 0, start, now;

	index_of(interface);
	open_sender(&sender, interface);
	start = now = clock_now();
	while (sent < MAX_FRAMES && now - start < milliseconds * MILLISECOND) {
		uint32_t at, done;

		if (xsk_ring_prod__reserve(&sender.transmit, BATCH, &at)) {
			for (uint32_t i = 0; i < BATCH; i++)
				*xsk_ring_prod__tx_desc(&sender.transmit, at + i) =
					(struct xdp_desc){.addr = (at + i) % SLOTS * SLOT_BYTES,
							  .len = bytes};
			xsk_ring_prod__submit(&sender.transmit, BATCH);
		}
		if (send(xsk_socket__fd(sender.socket), NULL, 0, MSG_DONTWAIT) && errno != EAGAIN &&
		    errno != EBUSY && errno != ENOBUFS)
			err(EXIT_FAILURE, "cannot send");
		done = xsk_ring_cons__peek(&sender.completions, SLOTS, &at);
		xsk_ring_cons__release(&sender.completions, done);
		sent += done;
		now = clock_now();
	}
	printf("{\"sent\": %ju, \"seconds\": %.6f}\n", (uintmax_t)sent,
	       (double)(now - start) / SECOND);
	xsk_socket__delete(sender.socket);
	xsk_umem__delete(sender.umem);
}

static void print_count(const char *interface)
{
	uint32_t program = 0, key = 0;
	uint64_t frames;

	must(bpf_xdp_query_id(index_of(interface), 0, &program), "ask for the XDP program");
	if (!program)
		errx(EXIT_FAILURE, "%s has no XDP program; attach sink.bpf.o", interface);
	must(bpf_map_lookup_elem(open_program_map(program, "sink_frames"), &key, &frames),
	     "read the count");
	printf("%ju\n", (uintmax_t)frames);
}

int main(int argc, char **argv)
{
	if (argc == 5 && strcmp(argv[1], "send") == 0) {
		send_frames(argv[2], (uint32_t)parse_number(argv[3], ETH_ZLEN, ETH_FRAME_LEN),
			    parse_number(argv[4], 1, MAX_MILLISECONDS));
	} else if (argc == 3 && strcmp(argv[1], "count") == 0) {
		print_count(argv[2]);
	} else {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
