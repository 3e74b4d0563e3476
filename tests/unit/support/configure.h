/* Profiles made as mroced makes them, from the text of a file and from --set. */
#pragma once

#include "daemon/profile.h"

/* `text` can be NULL. It becomes the file test.conf; the other arguments are assignments. */
#define configure(profiles, text, ...) \
	configure_from(profiles, text, (const char *const[]){"", ##__VA_ARGS__, NULL} + 1)

int configure_from(struct profiles **profiles, const char *text, const char *const *assignments);

/* With the message that an operator would get. */
#define assert_refused(text, code, words, ...) \
	assert_fails(configure(&(struct profiles *){NULL}, text, ##__VA_ARGS__), code, words)
