/* Who sends to whom. */
#pragma once

#include "base/util.h"

/* On any one host. */
uint32_t pattern_most_qps(void);

/* Calls `join` for each pair of QPs. A ring's come in its order. */
void pattern_lay_out(void (*join)(uint32_t from, uint32_t to, bool is_mutual));
