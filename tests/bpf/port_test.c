/* The AF_XDP port on a real interface, in virtual time. */
#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "io/xsk.h"
#include "rig/check.h"
#include "rig/target.h"

#define PATIENCE_MS 20000
#define FRAME_BYTES 64
#define FRAME_TYPE 0x88b6 /* for experiments */

static bool queue_frame(struct port *port)
{
	uint8_t *frame = port_next_frame(port, 0, FRAME_BYTES);

	if (!frame)
		return false;
	memset(frame, 0, FRAME_BYTES);
	((struct ethhdr *)frame)->h_proto = htons(FRAME_TYPE);
	port_commit(port, 0, FRAME_BYTES);
	return true;
}

static void port_flush__queue_that_stops_and_recovers(void **state UNUSED)
{
	struct port *port = kernel_port();
	uint64_t now = SECOND;
	uint32_t queued = 0;

	assert_int_equal(kernel_set_link(false), 0);
	while (port_has_room(port))
		queued += queue_frame(port);
	port_flush(port, now);
	assert_false(port_has_room(port));
	assert_in_range(port->flush_at, now + 1, now + MILLISECOND);

	/* Senders are let go, and lose what the queue cannot take. */
	now += SECOND;
	port_flush(port, now);
	assert_true(port_has_room(port));
	while (queue_frame(port))
		queued++;
	assert_int_equal(queued, XSK_TX_SLOTS);
	port_flush(port, now);
	assert_true(port_has_room(port));
	assert_in_range(port->flush_at, now + MILLISECOND, now + SECOND);

	assert_int_equal(kernel_set_link(true), 0);
	port_flush(port, port->flush_at);
	assert_true(port->flush_at == NEVER);
	assert_true(queue_frame(port));
}

static void port_flush__frames_that_waited_long_never_arrive(void **state UNUSED)
{
	struct port *port = kernel_port();
	int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK, htons(FRAME_TYPE));
	uint8_t frame[FRAME_BYTES];

	assert_int_equal(kernel_set_link(false), 0);
	assert_true(queue_frame(port));
	port_flush(port, 10 * SECOND);
	port_flush(port, 11 * SECOND);
	assert_int_equal(kernel_set_link(true), 0);
	assert_true(queue_frame(port));
	port_flush(port, 12 * SECOND);
	assert_true(port->flush_at == NEVER);
	assert_int_equal(poll(&(struct pollfd){fd, POLLIN, 0}, 1, PATIENCE_MS), 1);
	assert_int_equal(read(fd, frame, sizeof(frame)), sizeof(frame));
	assert_int_equal(read(fd, frame, sizeof(frame)), -1);
	close(fd);
}

int main(void)
{
	const struct CMUnitTest port[] = {
		cmocka_unit_test(port_flush__queue_that_stops_and_recovers),
		cmocka_unit_test(port_flush__frames_that_waited_long_never_arrive),
	};

	return cmocka_run_group_tests(port, targets_open, targets_close) != 0;
}
