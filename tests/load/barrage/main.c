/*
 * barrage PACKETS SEED EXCESS SOCKET PEER-SOCKET INTERFACE MAC TO4 TO6 FROM4 FROM6
 *
 * For scripts/barrage. Sends until PACKETS have arrived at the daemon on SOCKET, which is new, from
 * addresses that no host has. Every range is registered EXCESS bytes too long, to test the guards.
 */
#include "barrage.h"

#define ARGUMENTS 12
#define PACKETS_PER_TALLY 20000
#define SPARE_PACKETS 500000

uint64_t random_state;

static void send_about(uint64_t count)
{
	static struct volley volley;

	for (uint64_t end = wire_sent() + count; wire_sent() < end;) {
		forge_volley(victims_next(), &volley);
		wire_send(&volley);
		wire_await_daemon();
		arenas_check();
	}
}

/* Goes on past `wanted` until all that should happen has. */
static json_t *send_until_arrived(uint64_t wanted)
{
	for (;;) {
		send_about(MIN(wanted, PACKETS_PER_TALLY));

		json_t *tally = tally_take();
		const char *unmet = tally_find_unmet(tally);
		uint64_t arrived = (uint64_t)json_integer_value(json_object_get(tally, "arrived"));

		if (arrived >= wanted && !unmet)
			return tally;
		if (wire_sent() > 3 * wanted + SPARE_PACKETS)
			errx(1, "%ju of %ju packets have arrived, and %s is zero",
			     (uintmax_t)arrived, (uintmax_t)wire_sent(),
			     unmet ? unmet : "no count");
		json_decref(tally);
	}
}

int main(int argc, char **argv)
{
	if (argc != ARGUMENTS)
		errx(2, "this is for scripts/barrage to run");

	struct wire_options options = {argv[6], argv[7], {argv[8], argv[9]}, {argv[10], argv[11]}};
	uint64_t packets = must_parse(argv[1], UINT32_MAX);
	struct mroce_context *target = must_open(argv[4]);
	struct mroce_context *peer = must_open(argv[5]);

	random_state = must_parse(argv[2], UINT64_MAX);
	arenas_open(target, (uint32_t)must_parse(argv[3], 8));
	victims_open(target, options.from);
	wire_open(target, &options);
	tally_open(target, peer);

	json_t *tally = send_until_arrived(packets);

	arenas_check();
	json_dumpf(tally, stdout, 0);
	json_decref(tally);
	mroce_context_close(target);
	mroce_context_close(peer);
	return 0;
}
