#include <inttypes.h>
#include <pcap/pcap.h>
#include <string.h>

#include "base/error.h"
#include "conform/capture/checker.h"

static int read_frames(struct checker *checker, pcap_t *pcap, const char *name)
{
	int type = pcap_datalink(pcap), result;
	struct pcap_pkthdr *header;
	const uint8_t *frame;

	if (!link_is_supported(type))
		return FAIL(EINVAL, "%s has link type %s; capture Ethernet, Linux cooked or raw IP",
			    name, pcap_datalink_val_to_description_or_dlt(type));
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
	if (strstr(pcap_geterr(pcap), "first interface"))
		return FAIL(
			EINVAL,
			"%s has interfaces of different link types or snap lengths, which libpcap "
			"cannot read; take one at a time with tshark -r FILE -Y "
			"frame.interface_id==N -F nsecpcap -w -",
			name);
	return FAIL(EINVAL, "%s is damaged after frame %" PRIu64 ": %s", name, checker->frames,
		    pcap_geterr(pcap));
}

int checker_read(struct checker *checker, FILE *file, const char *name)
{
	char why[PCAP_ERRBUF_SIZE];
	int first = getc(file);
	pcap_t *pcap = NULL;
	int result;

	if (first == EOF) {
		result = ferror(file)
				 ? FAIL_ERRNO("cannot read %s", name)
				 : FAIL(EINVAL, "%s is empty; give a pcap or pcapng file", name);
		fclose(file);
		return result;
	}
	ungetc(first, file);
	pcap = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO, why);
	if (!pcap) {
		fclose(file);
		return FAIL(EINVAL, "%s is not a pcap or pcapng file: %s", name, why);
	}
	result = read_frames(checker, pcap, name);
	pcap_close(pcap);
	return result;
}
