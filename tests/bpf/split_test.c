/* Frames whose headers are not in their linear part, as mlx5 makes them at a jumbo MTU. */
#include "rows/rows.h"

#define SHORTEST_LINEAR_PART 14

static void play_table(void **state)
{
	const struct table *table = *state;

	if (!kernel_split_frames(SHORTEST_LINEAR_PART))
		skip();
	for (size_t i = 0; i < table->count; i++) {
		row_play(&table->rows[i], &kernel_target, 4, false);
		row_play(&table->rows[i], &kernel_target, 6, false);
	}
}

int main(void)
{
	const struct CMUnitTest split[] = {
		{"write__split_frames", play_table, .initial_state = (void *)&write_rows},
		{"send__split_frames", play_table, .initial_state = (void *)&send_rows},
		{"rnr__split_frames", play_table, .initial_state = (void *)&rnr_rows},
		{"scatter__split_frames", play_table, .initial_state = (void *)&scatter_rows},
		{"response__split_frames", play_table, .initial_state = (void *)&response_rows},
		{"vlan__split_frames", play_table, .initial_state = (void *)&vlan_rows},
	};

	return cmocka_run_group_tests(split, targets_open, targets_close) != 0;
}
