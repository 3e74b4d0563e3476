/* The lab's links, and a QP's pairs of ports. */
#pragma once

#include "fixture.h"

/* These two need a lab with planes. */
void set_links(const char *settings);
void mend_links(void);

/*
 * "PEER-PORT STATE," for each pair of the end's QP, with a + if it has carried data. A port with no
 * number is "-".
 */
const char *pairs_of(const struct end *end);
void await_pairs(const struct end *end, const char *expected, void (*meanwhile)(void));

void write_some(void);
