/* What a run has to say, as text or JSON. */
#pragma once

/* Starts the timeline, if one is wanted. */
void results_begin(void);

void results_print(void);
