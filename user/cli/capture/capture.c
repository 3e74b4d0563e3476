/* mroce capture */
#include <fcntl.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "cli/capture/options.h"
#include "cli/capture/reader.h"
#include "cli/cli.h"

/* The rings are polled, so that no frame has to pay for waking this process. */
#define BUSY_POLL_MS 1
#define IDLE_POLL_MS 4

struct capture {
	struct capture_choices options;
	struct reader reader;
	pcap_dumper_t *dumper;
	uint64_t to_real_time;
	uint64_t latest;
	uint64_t written;
	uint64_t dropped;
};

static volatile sig_atomic_t is_interrupted;

static void on_signal(int number UNUSED)
{
	is_interrupted = true;
}

/* A second signal ends the process, in case its output is blocked. */
static void catch_signals(void)
{
	struct sigaction action = {.sa_handler = on_signal,
				   .sa_flags = (int)(SA_RESTART | SA_RESETHAND)};

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
}

/* Frames hold keys and data, so a new file is its owner's alone. */
static int open_output(struct capture *capture)
{
	const char *path = capture->options.path;
	int fd = strcmp(path, "-") != 0 ? open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600)
					: dup(STDOUT_FILENO);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w");

	if (!file)
		return FAIL_ERRNO("cannot write %s", path);

	pcap_t *format = pcap_open_dead_with_tstamp_precision(
		DLT_EN10MB, (int)capture->options.request.filter.snap_length,
		PCAP_TSTAMP_PRECISION_NANO);

	if (!format)
		return FAIL(ENOMEM, "out of memory");
	capture->dumper = pcap_dump_fopen(format, file);
	pcap_close(format);
	return capture->dumper ? 0 : FAIL_ERRNO("cannot write %s", path);
}

static bool has_enough(const struct capture *capture)
{
	return capture->options.count && capture->written >= capture->options.count;
}

static bool write_record(void *context, const struct mrc_tap_record *record)
{
	struct capture *capture = context;

	/* XDP's view of the clock can be a few nanoseconds from the daemon's. */
	capture->latest = MAX(capture->latest, record->time + capture->to_real_time);

	struct pcap_pkthdr header = {
		.ts = {(time_t)(capture->latest / SECOND), (suseconds_t)(capture->latest % SECOND)},
		.caplen = MIN(record->captured, capture->options.request.filter.snap_length),
		.len = record->length,
	};

	pcap_dump((u_char *)capture->dumper, &header, (const u_char *)(record + 1));
	capture->written++;
	capture->dropped = MAX(capture->dropped, record->dropped);
	return !has_enough(capture);
}

static int write_due(struct capture *capture, bool is_last)
{
	reader_take(&capture->reader, is_last, write_record, capture);
	if (pcap_dump_flush(capture->dumper) || ferror(pcap_dump_file(capture->dumper)))
		return FAIL_ERRNO("cannot write the capture");
	return 0;
}

static int follow(struct capture *capture)
{
	uint64_t end = capture->options.duration ? clock_now() + capture->options.duration : NEVER;
	struct pollfd hangup = {.fd = capture->reader.socket};
	int error = 0;

	while (!error && !is_interrupted && !has_enough(capture) && clock_now() < end) {
		if (poll(&hangup, 1, capture->reader.due_count ? BUSY_POLL_MS : IDLE_POLL_MS) > 0)
			return FAIL(ECONNRESET, "mroced has gone");
		error = write_due(capture, false);
	}
	return error;
}

static int run(struct capture *capture)
{
	log_line("capturing");

	int error = follow(capture);
	uint64_t dropped = reader_stop(&capture->reader);

	if ((!error || error == -ECONNRESET) && !has_enough(capture)) {
		int last_error = write_due(capture, true);

		error = last_error ? last_error : error;
	}
	/* What was dropped after the last frame that was asked for is not missing. */
	if (!has_enough(capture))
		capture->dropped = MAX(capture->dropped, dropped);
	log_line("%" PRIu64 " frames captured, %" PRIu64 " dropped%s", capture->written,
		 capture->dropped, capture->dropped ? "; lower --snap or raise --buffer" : "");
	pcap_dump_close(capture->dumper);
	/* Whoever reads the pipe has seen enough. */
	return error == -EPIPE ? 0 : error;
}

int capture_main(int argc, char **argv)
{
	struct capture capture = {.to_real_time = clock_read(CLOCK_REALTIME) - clock_now()};

	if (capture_parse_options(&capture.options, argc, argv))
		return cli_fail(EXIT_USAGE);
	if (capture.options.wants_help) {
		fputs(capture_help, stdout);
		return EXIT_SUCCESS;
	}
	catch_signals();

	/* The file comes last, so that a refusal does not cost an earlier capture. */
	int error = capture_resolve_options(&capture.options);

	error = error ? error : reader_open(&capture.reader, &capture.options.request);
	error = error ? error : open_output(&capture);
	error = error ? error : run(&capture);
	free(capture.reader.due);
	return error ? cli_fail(EXIT_FAILURE) : EXIT_SUCCESS;
}
