/* Putting the daemon's report together from its parts. */
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "abi/control.h"
#include "base/error.h"
#include "lib/context.h"
#include "lib/sized.h"

static int append_file(int fd, char **text, size_t *length)
{
	struct stat status;

	if (fstat(fd, &status))
		return FAIL_ERRNO("cannot read the daemon's report");

	size_t more = (size_t)status.st_size;
	char *longer = realloc(*text, *length + more + 1);

	if (!longer)
		return FAIL(ENOMEM, "out of memory");
	*text = longer;
	if (pread(fd, longer + *length, more, 0) != status.st_size)
		return FAIL(EIO, "cannot read the daemon's report");
	*length += more;
	longer[*length] = '\0';
	return 0;
}

static int take_part(struct mroce_context *context, struct mrc_request *request, char **text,
		     size_t *length)
{
	struct mrc_response response;
	struct descriptors descriptors;
	int error = context_call(context, request, &response, &descriptors, 1);

	if (error)
		return error;
	request->stats.cursor = response.number;
	error = append_file(descriptors.fd[0], text, length);
	descriptors_close(&descriptors);
	return error;
}

int mroce_context_stats(struct mroce_context *context, const struct mroce_stats_options *options,
			char **json)
{
	struct mroce_stats_options known;
	int error = sized_read(&known, sizeof(known), options);

	if (error)
		return error;

	struct mrc_request request = {.type = MRC_REQUEST_STATS,
				      .stats = {.flags = known.flags, .qp = known.qp}};
	char *text = NULL;
	size_t length = 0;

	do
		error = take_part(context, &request, &text, &length);
	while (!error && request.stats.cursor);
	if (error)
		free(text);
	else
		*json = text;
	return error;
}
