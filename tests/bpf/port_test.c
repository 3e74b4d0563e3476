/* The AF_XDP port on a real interface, in virtual time. */
#include <string.h>

#include "io/xsk.h"
#include "rig/check.h"
#include "rig/target.h"

#define FRAME_BYTES 64

static bool queue_frame(struct port *port)
{
	uint8_t *frame = port_next_frame(port, 0, FRAME_BYTES);

	if (!frame)
		return false;
	memset(frame, 0, FRAME_BYTES);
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

int main(void)
{
	const struct CMUnitTest port[] = {
		cmocka_unit_test(port_flush__queue_that_stops_and_recovers),
	};

	return cmocka_run_group_tests(port, targets_open, targets_close) != 0;
}
