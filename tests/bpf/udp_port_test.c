/* The UDP port, sending to itself over the loopback of a new namespace, in virtual time. */
#include <arpa/inet.h>
#include <net/if.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/address.h"
#include "io/udp_port.h"
#include "rig/check.h"
#include "rig/target.h"

#define LOOPBACK_INDEX 1
#define MAX_FRAMES 200
#define DESCRIPTORS 64
#define SOURCE_LIMIT (DESCRIPTORS / 4)
#define FLOW_PORT 50000

struct sent {
	struct mrc_envelope envelope;
	uint32_t length;
};

static struct port port;
static struct sent sent[MAX_FRAMES];
static uint32_t sent_count;
static uint32_t received_count;
static uint64_t now;

static int enter_namespace(void **state UNUSED)
{
	struct rlimit limit = {DESCRIPTORS, DESCRIPTORS};
	cpu_set_t cpus;

	/* Two CPUs' backlogs could reorder the datagrams. */
	CPU_ZERO(&cpus);
	CPU_SET((size_t)sched_getcpu(), &cpus);
	return sched_setaffinity(0, sizeof(cpus), &cpus) || unshare(CLONE_NEWNET) ||
	       kernel_set_link(true) || setrlimit(RLIMIT_NOFILE, &limit);
}

static int open_port(void **state UNUSED)
{
	sent_count = received_count = 0;
	now = SECOND;
	return udp_port_open(&port, "lo", LOOPBACK_INDEX, MRC_UDP_PORT, 1);
}

static int close_port(void **state UNUSED)
{
	port_close(&port);
	return 0;
}

static struct mrc_address parse(const char *text)
{
	struct mrc_address address;

	assert_int_equal(inet_pton(AF_INET6, text, &address), 1);
	return address;
}

static struct mrc_envelope envelope_from(uint8_t ip_version, uint16_t source_port)
{
	return (struct mrc_envelope){
		.source = parse(ip_version == 4 ? "::ffff:127.0.0.7" : "::1"),
		.dest = parse(ip_version == 4 ? "::ffff:127.0.0.9" : "::1"),
		.source_port = source_port,
		.dest_port = MRC_UDP_PORT,
		.ip_version = ip_version,
		.traffic_class = 46 << 2 | MRC_ECN_ECT0,
	};
}

static uint32_t write_frame(uint8_t *frame, const struct sent *what, uint32_t seed)
{
	uint32_t framing = mrc_framing_bytes(what->envelope.ip_version);

	mrc_build_frame(frame, &what->envelope, what->length);
	for (uint32_t i = 0; i < what->length; i++)
		frame[framing + i] = (uint8_t)(seed + i % 251);
	return framing + what->length;
}

static void queue_unexpected(struct mrc_envelope envelope, uint32_t length)
{
	struct sent what = {envelope, length};
	uint8_t *frame = port_next_frame(&port, 0, mrc_framing_bytes(envelope.ip_version) + length);

	port_commit(&port, 0, write_frame(frame, &what, sent_count));
}

static void queue(struct mrc_envelope envelope, uint32_t length, uint32_t count)
{
	while (count--) {
		queue_unexpected(envelope, length);
		sent[sent_count++] = (struct sent){envelope, length};
	}
}

static void queue_expecting_other_port(uint16_t source_port)
{
	queue(envelope_from(4, source_port), 64, 1);
	sent[sent_count - 1].envelope.source_port = MRC_UDP_PORT;
}

static void compare(void *context UNUSED, const uint8_t *frame, uint32_t length)
{
	_Alignas(uint16_t) uint8_t expected[PORT_MAX_FRAME];

	assert_true(received_count < sent_count);
	assert_int_equal((uintptr_t)frame % 2, 0);
	assert_int_equal(length, write_frame(expected, &sent[received_count], received_count));
	assert_memory_equal(frame, expected, length);
	received_count++;
}

static void expect_all_back(void)
{
	port_flush(&port, now);
	for (uint32_t tries = 0; tries < 1000 && received_count < sent_count; tries++) {
		if (!port_receive(&port, compare, NULL))
			usleep(1000);
	}
	assert_false(port_receive(&port, compare, NULL));
	assert_int_equal(received_count, sent_count);
	sent_count = received_count = 0;
}

/* Returns the socket, or -1 if the port is taken. */
static int take_port(uint16_t number)
{
	struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(number)};
	int fd = socket(AF_INET, SOCK_DGRAM, 0);

	if (!bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

static void port_flush__frames_come_back_as_they_were(void **state UNUSED)
{
	for (uint8_t version = 4; version <= 6; version += 2) {
		struct mrc_envelope envelope = envelope_from(version, FLOW_PORT);

		queue(envelope, PORT_MAX_FRAME - MRC_FRAMING6_BYTES, 9);
		queue(envelope, 100, 2);
		queue(envelope, 1001, 5);
		envelope.traffic_class = MRC_ECN_CE;
		queue(envelope, 1001, 2);
		envelope.source_port++;
		queue(envelope, 36, 150);
		expect_all_back();
	}
	assert_true(udp_port_report(&port).is_segmenting);
	assert_int_equal(udp_port_report(&port).source_sockets, 4);
	assert_int_equal(udp_port_report(&port).sent_from_other_port, 0);
}

static void port_flush__kernel_refuses_to_segment(void **state UNUSED)
{
	int on = 1;

	assert_int_equal(setsockopt(port_fd(&port, 0), SOL_SOCKET, SO_NO_CHECK, &on, sizeof(on)),
			 0);
	queue(envelope_from(4, MRC_UDP_PORT), 1000, 20);
	expect_all_back();
	assert_false(udp_port_report(&port).is_segmenting);
	assert_int_equal(udp_port_report(&port).send_drops, 0);
}

static void port_flush__refused_run_loses_only_itself(void **state UNUSED)
{
	struct mrc_envelope good = envelope_from(6, FLOW_PORT);
	struct mrc_envelope foreign = good;

	foreign.source = parse("2001:db8::1");
	queue(good, 500, 3);
	queue_unexpected(foreign, 500);
	queue_unexpected(foreign, 500);
	queue(good, 500, 3);
	expect_all_back();
	assert_true(udp_port_report(&port).is_segmenting);
	assert_int_equal(udp_port_report(&port).send_drops, 2);
}

static void port_flush__after_an_icmp_error(void **state UNUSED)
{
	for (uint8_t version = 4; version <= 6; version += 2) {
		struct mrc_envelope closed = envelope_from(version, MRC_UDP_PORT);

		closed.dest_port++;
		queue_unexpected(closed, 64);
		expect_all_back();
		queue(envelope_from(version, MRC_UDP_PORT), 64, 1);
		expect_all_back();
	}
}

static void port_flush__source_port_is_taken_for_a_while(void **state UNUSED)
{
	int holder = take_port(FLOW_PORT);

	queue_expecting_other_port(FLOW_PORT);
	expect_all_back();
	assert_int_equal(close(holder), 0);
	now += SECOND;
	queue(envelope_from(4, FLOW_PORT), 64, 1);
	expect_all_back();
	assert_int_equal(udp_port_report(&port).sent_from_other_port, 1);
}

static void port_flush__source_port_is_no_entropy_port(void **state UNUSED)
{
	queue_expecting_other_port(53);
	queue_expecting_other_port(MRC_FIRST_ENTROPY_PORT - 1);
	expect_all_back();
	assert_int_equal(udp_port_report(&port).source_sockets, 0);
}

static void port_flush__more_source_ports_than_sockets(void **state UNUSED)
{
	for (uint16_t i = 0; i < SOURCE_LIMIT; i++)
		queue(envelope_from(4, FLOW_PORT + i), 64, 1);
	queue_expecting_other_port(UINT16_MAX);
	expect_all_back();

	/* The socket that has been idle longest makes way. */
	now += SECOND;
	queue(envelope_from(4, FLOW_PORT), 64, 1);
	queue(envelope_from(4, UINT16_MAX), 64, 1);
	expect_all_back();
	assert_int_equal(udp_port_report(&port).source_sockets, SOURCE_LIMIT);
	assert_int_equal(take_port(FLOW_PORT), -1);
	assert_int_equal(close(take_port(FLOW_PORT + 1)), 0);

	for (uint32_t i = 0; i < SOURCE_LIMIT && port.flush_at != NEVER; i++)
		port_flush(&port, port.flush_at);
	assert_true(port.flush_at == NEVER);
	assert_int_equal(close(take_port(FLOW_PORT)), 0);
}

static void port_receive__broadcast_is_ignored(void **state UNUSED)
{
	struct mrc_envelope broadcast = envelope_from(4, MRC_UDP_PORT);
	int on = 1;

	assert_int_equal(setsockopt(port_fd(&port, 0), SOL_SOCKET, SO_BROADCAST, &on, sizeof(on)),
			 0);
	broadcast.dest = parse("::ffff:127.255.255.255");
	queue_unexpected(broadcast, 100);
	queue(envelope_from(4, FLOW_PORT), 64, 1);
	expect_all_back();
	assert_int_equal(udp_port_report(&port).send_drops, 0);
}

#define PORT_TEST(name) cmocka_unit_test_setup_teardown(name, open_port, close_port)

static void set_link_mtu(int mtu)
{
	struct ifreq request = {.ifr_name = "lo", .ifr_mtu = mtu};

	assert_int_equal(ioctl(port_fd(&port, 0), SIOCSIFMTU, &request), 0);
}

static void port_flush__drops_what_is_too_long_for_the_link(void **state UNUSED)
{
	set_link_mtu(1500);
	for (uint8_t version = 4; version <= 6; version += 2) {
		for (uint32_t i = 0; i < 3; i++)
			queue_unexpected(envelope_from(version, FLOW_PORT), 4000);
		queue(envelope_from(version, FLOW_PORT + 1), 1000, 2);
		expect_all_back();
	}
	set_link_mtu(65536);
	assert_int_equal(udp_port_report(&port).send_drops, 6);
	assert_true(udp_port_report(&port).is_segmenting);
}

int main(void)
{
	const struct CMUnitTest udp_port[] = {
		PORT_TEST(port_flush__frames_come_back_as_they_were),
		PORT_TEST(port_flush__drops_what_is_too_long_for_the_link),
		PORT_TEST(port_flush__kernel_refuses_to_segment),
		PORT_TEST(port_flush__refused_run_loses_only_itself),
		PORT_TEST(port_flush__after_an_icmp_error),
		PORT_TEST(port_flush__source_port_is_taken_for_a_while),
		PORT_TEST(port_flush__source_port_is_no_entropy_port),
		PORT_TEST(port_flush__more_source_ports_than_sockets),
		PORT_TEST(port_receive__broadcast_is_ignored),
	};

	return cmocka_run_group_tests(udp_port, enter_namespace, NULL) != 0;
}
