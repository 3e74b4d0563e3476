#include "lib/sized.h"

#include <string.h>

#include "base/error.h"

/* A larger size is surely a field that was never set. */
#define MAX_SIZE 65536

static size_t size_of(const void *sized)
{
	return *(const size_t *)sized;
}

bool is_all_zero(const void *bytes, size_t length)
{
	const uint8_t *byte = bytes;

	return !length || (!byte[0] && !memcmp(byte, byte + 1, length - 1));
}

int sized_check(const void *theirs)
{
	if (!theirs || size_of(theirs) < sizeof(size_t) || size_of(theirs) > MAX_SIZE)
		return FAIL(EINVAL, "a struct's `size` is not set; give it the struct's sizeof");
	return 0;
}

int sized_read(void *ours, size_t our_size, const void *theirs)
{
	memset(ours, 0, our_size);
	if (!theirs)
		return 0;

	int error = sized_check(theirs);

	if (error)
		return error;

	size_t shared = MIN(size_of(theirs), our_size);

	if (!is_all_zero((const uint8_t *)theirs + shared, size_of(theirs) - shared))
		return FAIL(EINVAL,
			    "an option is set that this libmroce does not know; upgrade it");
	memcpy(ours, theirs, shared);
	return 0;
}

void sized_write(void *theirs, const void *ours, size_t our_size)
{
	size_t size = size_of(theirs);

	memset(theirs, 0, size);
	memcpy(theirs, ours, MIN(size, our_size));
	*(size_t *)theirs = size;
}
