/* From frames to packets, and the rules that apply to all of them. */
#include "conform/capture/checker.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "conform/codec/layout.h"

#define CRC_RESIDUE 0x2144df1c /* the CRC of any packet together with its mCRC */
#define SMALLEST_PACKET 24

void checker_start(struct checker *checker, const struct capture_options *options)
{
	*checker = (struct checker){
		.options = *options,
		.failures = capture_allocate((size_t)RULE_COUNT * FAILURES_KEPT,
					     sizeof(struct failure)),
	};
}

void checker_free(struct checker *checker)
{
	connections_free(&checker->connections);
	copies_free(&checker->copies);
	cache_clear(&checker->peers);
	free(checker->failures);
}

struct direction *find_unswapped(const struct sighting *seen)
{
	const struct codec_datagram *datagram = &seen->captured->datagram;
	struct direction *found =
		connections_find(&seen->checker->connections,
				 (struct end){datagram->destination, get32(seen, FIELD_SOURCE_QP)},
				 (struct end){datagram->source, get32(seen, FIELD_DEST_QP)});

	return found == seen->direction->reverse ? NULL : found;
}

void check_rate(const struct sighting *seen, enum rule rule)
{
	uint32_t rate = get32(seen, FIELD_RATE), link = seen->checker->options.link_gbps;

	if (link)
		rule_require(seen, rule, rate <= link, "the rate is %u Gb/s on a link of %u", rate,
			     link);
	else
		rule_unknown(seen, rule, "the link's rate is unknown; give --link-gbps");
}

static void check_reserved(const struct sighting *seen)
{
	for (enum codec_field field = 0; field < CODEC_FIELD_COUNT; field++) {
		if (codec_field_is_reserved(field) && get32(seen, field)) {
			rule_broken(seen, RULE_RESERVED_ZERO, "%s is %#x", codec_field_name(field),
				    get32(seen, field));
			return;
		}
	}
	rule_holds(seen, RULE_RESERVED_ZERO);
}

static bool has_headers(const struct codec_packet *packet)
{
	struct codec_layout layout;

	codec_lay_out(packet, &layout);
	return codec_has(packet, layout.slots[layout.count - 1].field);
}

/* Returns whether the rest of the packet can be understood. */
static bool check_form(const struct sighting *seen, uint32_t length)
{
	const struct codec_packet *packet = &seen->packet;
	uint8_t opcode = get8(seen, FIELD_OPCODE);
	bool has_immediate = codec_field_bits(packet, FIELD_IMMEDIATE);

	rule_require(seen, RULE_LENGTH_ALIGNED, length % 4 == 0, "the packet has %u bytes", length);
	if (codec_has(packet, FIELD_VERSION) &&
	    !rule_require(seen, RULE_VERSION_ZERO, !get8(seen, FIELD_VERSION), "the version is %u",
			  get8(seen, FIELD_VERSION)))
		return false;
	if (has_immediate && length == codec_header_bytes(packet)) {
		rule_broken(seen, RULE_IMMEDIATE_POSITION, "no immediate follows the headers");
		return false;
	}
	if (!codec_opcode_name(opcode)) {
		rule_broken(seen, RULE_WELL_FORMED, "opcode %#x is not defined", opcode);
		return false;
	}
	if (!packet->is_short && !has_headers(packet)) {
		for (enum rule rule = 0; rule < RULE_COUNT; rule++) {
			if (!seen->checker->verdicts[rule].why_unknown)
				seen->checker->verdicts[rule].why_unknown = WHY_CUT;
		}
		rule_unknown(seen, RULE_WELL_FORMED, WHY_CUT);
		return false;
	}
	if (has_immediate && !packet->is_short)
		rule_holds(seen, RULE_IMMEDIATE_POSITION);
	return rule_require(seen, RULE_WELL_FORMED, !packet->is_short,
			    "%u bytes are too few for %s", length, codec_opcode_name(opcode));
}

static void follow_copies(struct sighting *seen)
{
	struct transmission *transmission = copies_get(
		&seen->checker->copies, &seen->captured->datagram, &seen->packet, seen->time);

	seen->before = *transmission;
	transmission->was_whole |= !seen->packet.is_cut;
	transmission->was_marked |= is_marked(seen);
}

static void check_packet(struct sighting *seen, uint32_t length)
{
	const struct codec_datagram *datagram = &seen->captured->datagram;
	uint8_t opcode = get8(seen, FIELD_OPCODE);

	seen->checker->packets++;
	seen->checker->cut += seen->packet.is_cut;
	if (seen->packet.is_cut)
		rule_unknown(seen, RULE_MCRC, WHY_CUT);
	else if (!rule_require(seen, RULE_MCRC,
			       length >= CODEC_CRC_BYTES && !seen->packet.crc_error,
			       "the mCRC is wrong, from its sender or by damage on the way"))
		return;
	if (!check_form(seen, length))
		return;
	check_reserved(seen);
	follow_copies(seen);
	seen->direction =
		connections_get(&seen->checker->connections,
				(struct end){datagram->source, get32(seen, FIELD_SOURCE_QP)},
				(struct end){datagram->destination, get32(seen, FIELD_DEST_QP)});
	if (opcode == CODEC_ACK)
		check_ack(seen);
	else if (opcode == CODEC_RNR_CANCEL)
		check_cancel(seen);
	else if (opcode != CODEC_CONTROL)
		check_data(seen);
	if (codec_has(&seen->packet, FIELD_ERROR_STATE))
		check_echo(seen);
}

static void check_checksum(const struct sighting *seen, bool is_merged)
{
	const struct captured *captured = seen->captured;
	const struct codec_datagram *datagram = &captured->datagram;
	uint16_t field = codec_sum(0, captured->udp_header + 6, 2);
	uint16_t pseudo = codec_pseudo_sum(datagram);
	bool is_whole = captured->captured == datagram->length;

	if (!field ||
	    (is_whole && codec_sum(pseudo, captured->udp_header, 8 + datagram->length) == 0xffff))
		rule_holds(seen, RULE_UDP_CHECKSUM);
	else if (!is_whole)
		rule_unknown(seen, RULE_UDP_CHECKSUM, WHY_CUT);
	else if (field == pseudo || is_merged || captured->is_outgoing ||
		 codec_sum(field, captured->udp_header + 4, 2) == pseudo)
		rule_unknown(seen, RULE_UDP_CHECKSUM, "the checksum was left to offload");
	else if (captured->is_source_routed)
		rule_unknown(seen, RULE_UDP_CHECKSUM, "a routing header hides the destination");
	else if (seen->packet.crc_error)
		rule_unknown(seen, RULE_UDP_CHECKSUM, "the packet may have been damaged");
	else
		rule_broken(seen, RULE_UDP_CHECKSUM, "the UDP checksum %#06x is wrong", field);
}

static bool has_transport_bits(uint8_t opcode)
{
	return opcode >> 5 == 6;
}

/* Offload joins datagrams of one size, but for the last. The first ends where its mCRC fits. */
static uint32_t segment_size(const struct captured *captured)
{
	const uint8_t *bytes = captured->datagram.bytes;
	uLong crc = 0;

	for (uint32_t end = 4; end < captured->captured; end += 4) {
		crc = crc32(crc, bytes + end - 4, 4);
		if (crc == CRC_RESIDUE && end >= SMALLEST_PACKET && has_transport_bits(bytes[end]))
			return end;
	}
	return captured->datagram.length;
}

/* The same in both directions. */
static uint64_t peers_key(const struct codec_datagram *datagram)
{
	return cache_digest(0, &datagram->source, sizeof(datagram->source)) / 2 +
	       cache_digest(0, &datagram->destination, sizeof(datagram->destination)) / 2;
}

/* QUIC's long header reads as a defined opcode, version 0, flow 0 and a QP from 2^24 up. */
static bool may_be_quic(const struct captured *captured)
{
	static const uint8_t version[] = {0, 0, 0, 1};

	return captured->captured > sizeof(version) &&
	       !memcmp(captured->datagram.bytes + 1, version, sizeof(version));
}

/* For a datagram that no mCRC vouches for. Any host may draw the port for its own end of UDP. */
static bool looks_like_metaroce(const struct sighting *seen)
{
	const struct captured *captured = seen->captured;

	if (!captured->captured || !has_transport_bits(captured->datagram.bytes[0]))
		return false;
	if (cache_find(&seen->checker->peers, sizeof(uint64_t), peers_key(&captured->datagram)))
		return true;
	return codec_has(&seen->packet, FIELD_VERSION) && !get8(seen, FIELD_VERSION) &&
	       codec_opcode_name(get8(seen, FIELD_OPCODE)) && !may_be_quic(captured);
}

static void check_datagram(struct sighting *seen)
{
	const struct captured *captured = seen->captured;
	const uint8_t *bytes = captured->datagram.bytes;
	uint32_t length = captured->datagram.length, size = length;

	codec_decode(&seen->packet, bytes, captured->captured, length);

	/* Four zero bytes are the right mCRC of nothing. */
	bool is_verified = !seen->packet.is_cut && !seen->packet.crc_error &&
			   codec_has(&seen->packet, FIELD_SOURCE_QP);

	if (!is_verified && captured->captured && has_transport_bits(bytes[0]))
		size = segment_size(captured);
	if (is_verified || size < length) {
		cache_add(&seen->checker->peers, sizeof(uint64_t), peers_key(&captured->datagram));
	} else if (!looks_like_metaroce(seen)) {
		seen->checker->others++;
		return;
	}
	seen->checker->merged += size < length;
	check_checksum(seen, size < length);
	for (uint32_t at = 0; at < captured->captured; at += size) {
		uint32_t segment = MIN(size, length - at);

		if (size < length)
			codec_decode(&seen->packet, bytes + at,
				     MIN(segment, captured->captured - at), segment);
		check_packet(seen, segment);
	}
}

void checker_take_frame(struct checker *checker, int link_type, uint64_t time, const uint8_t *frame,
			uint32_t captured, uint32_t length)
{
	struct captured found;
	bool is_udp = link_unwrap(link_type, frame, captured, length, &found);

	checker->frames++;
	if (is_udp && found.datagram.destination_port == checker->options.port)
		check_datagram(&(struct sighting){checker, &found, .frame = checker->frames,
						  .time = time});
	else if (!is_udp && found.is_fragment)
		checker->fragments++;
	else
		checker->others++;
}
