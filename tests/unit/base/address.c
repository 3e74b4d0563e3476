#include "base/address.h"

#include <arpa/inet.h>

#include "../support/test.h"

/* Only numeric hosts, so that no test asks a name server. */
static struct mrc_address resolve(const char *host)
{
	struct addrinfo *list;

	assert_int_equal(address_resolve(host, &list), 0);

	struct mrc_address address = address_from_socket(list->ai_addr);

	freeaddrinfo(list);
	return address;
}

static void address_format__round_trips_through_every_form(void **state UNUSED)
{
	static const struct {
		const char *text;
		size_t length;
		uint32_t scope;
	} cases[] = {
		{"192.0.2.1", 4, 0},	{"0.0.0.0", 4, 0},
		{"2001:db8::1", 16, 0}, {"::", 16, 0},
		{"fe80::1", 16, 7},	{"2001:db8:ffff:ffff:ffff:ffff:ffff:ffff", 16, 0},
	};

	for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
		struct mrc_address address = resolve(cases[i].text);
		bool is_ipv4 = cases[i].length == 4;
		union socket_address socket;
		size_t length;
		const void *bytes = address_bytes(&address, &length);
		struct mrc_address copy = address_from_bytes(bytes, length);

		assert_string_equal(address_format(&address).text, cases[i].text);
		assert_int_equal(address_is_ipv4(&address), is_ipv4);
		assert_int_equal(address_is_link_local(&address), cases[i].scope != 0);
		assert_int_equal(length, cases[i].length);
		assert_true(address_equals(&copy, &address));

		assert_int_equal(address_to_socket(&socket, &address, 2766, 7),
				 is_ipv4 ? sizeof(socket.v4) : sizeof(socket.v6));
		assert_int_equal(ntohs(is_ipv4 ? socket.v4.sin_port : socket.v6.sin6_port), 2766);
		assert_int_equal(is_ipv4 ? 0 : socket.v6.sin6_scope_id, cases[i].scope);
		copy = address_from_socket(&socket.any);
		assert_true(address_equals(&copy, &address));
	}
}

static void address_equals__a_mapped_address_is_its_ipv4_address(void **state UNUSED)
{
	struct mrc_address plain = resolve("192.0.2.1");
	struct mrc_address mapped = resolve("::ffff:192.0.2.1");
	struct mrc_address unmapped = resolve("::192.0.2.1");

	assert_true(address_equals(&plain, &mapped));
	assert_false(address_equals(&plain, &unmapped));
}

static void address_from_bytes__another_length_gives_no_address(void **state UNUSED)
{
	struct mrc_address address = address_from_bytes("abcdef", 6);

	assert_string_equal(address_format(&address).text, "::");
}

static void address_resolve__no_host(void **state UNUSED)
{
	struct addrinfo *list;

	assert_fails(address_resolve(NULL, &list), ENXIO, "cannot find the host");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(address_format__round_trips_through_every_form),
		TEST(address_equals__a_mapped_address_is_its_ipv4_address),
		TEST(address_from_bytes__another_length_gives_no_address),
		TEST(address_resolve__no_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
