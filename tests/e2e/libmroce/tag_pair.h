/* Further tags of the two ends' QPs. */
#pragma once

#include "fixture.h"

#define TAG(...) ((struct mroce_tag_options){.size = sizeof(struct mroce_tag_options), __VA_ARGS__})

struct tag_pair {
	struct mroce_tag *client;
	struct mroce_tag *server;
};

struct mroce_tag *new_tag(const struct end *end, uint32_t number, struct mroce_tag_options options);

/* With default options at both ends. */
struct tag_pair new_tag_pair(uint32_t number);

void post_on(struct mroce_tag *tag, struct mroce_send_request request);

/* Into the server's region. */
void post_receive_on(struct mroce_tag *tag, uint64_t id, size_t offset, uint32_t length);

void expect_on(const struct end *end, uint32_t tag, uint64_t id, enum mroce_status status);

/* As expect_working_connection(). */
void expect_working_tag(struct tag_pair pair, uint32_t number);
