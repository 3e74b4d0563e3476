#include <inttypes.h>
#include <pcap/pcap.h>

#include "base/error.h"
#include "conform/capture/checker.h"
#include "conform/capture/pcapng.h"

static int refuse_link(const char *name, int type)
{
	return FAIL(EINVAL, "%s has link type %s; capture Ethernet, Linux cooked or raw IP", name,
		    pcap_datalink_val_to_description_or_dlt(type));
}

static int read_frames(struct checker *checker, pcap_t *pcap, const char *name)
{
	int type = pcap_datalink(pcap), result;
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	if (!link_is_supported(type))
		return refuse_link(name, type);
	while ((result = pcap_next_ex(pcap, &header, &frame)) == 1)
		checker_take_frame(checker, type,
				   (uint64_t)header->ts.tv_sec * SECOND +
					   (uint64_t)header->ts.tv_usec,
				   frame, header->caplen, header->len);
	if (result != PCAP_ERROR)
		return 0;
	checker->ends_early = feof(pcap_file(pcap));
	if (checker->ends_early)
		return 0;
	return FAIL(EINVAL, "%s is damaged after frame %" PRIu64 ": %s", name, checker->frames,
		    pcap_geterr(pcap));
}

static int read_pcap(struct checker *checker, FILE *file, const char *name)
{
	char why[PCAP_ERRBUF_SIZE];
	pcap_t *pcap =
		pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, why);

	if (!pcap) {
		fclose(file);
		return FAIL(EINVAL, "%s is not a pcap or pcapng file: %s", name, why);
	}

	int result = read_frames(checker, pcap, name);

	pcap_close(pcap);
	return result;
}

/* An interface of an unknown link type matters only if the others have nothing to check. */
static int read_pcapng(struct checker *checker, FILE *file, const char *name)
{
	struct pcapng reader = {.file = file, .name = name};
	struct pcapng_frame frame;
	int result, unknown_link = -1;

	while ((result = pcapng_next(&reader, &frame)) > 0) {
		if (!link_is_supported(frame.link_type))
			unknown_link = frame.link_type;
		checker_take_frame(checker, frame.link_type, frame.time, frame.bytes,
				   frame.captured, frame.length);
	}
	checker->ends_early = reader.ends_early;
	pcapng_free(&reader);
	fclose(file);
	if (!result && !checker->packets && unknown_link >= 0)
		return refuse_link(name, unknown_link);
	return result;
}

int checker_read(struct checker *checker, FILE *file, const char *name)
{
	int first = getc(file);

	if (first == EOF) {
		int result = ferror(file) ? FAIL_ERRNO("cannot read %s", name)
					  : FAIL(EINVAL, "%s is empty; give a pcap or pcapng file",
						 name);

		fclose(file);
		return result;
	}
	ungetc(first, file);
	return (first == PCAPNG_FIRST_BYTE ? read_pcapng : read_pcap)(checker, file, name);
}
