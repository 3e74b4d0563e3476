# The simulator: the transport core in virtual time. scripts/sim runs it.

# scratch.c counts the blocks that pass through these.
SIM_WRAPPED := $(foreach name,malloc calloc realloc reallocarray free,-Wl,--wrap=$(name))

.PHONY: tests sim
tests: sim
sim: $(BUILD)/tests/sim_seeds

$(BUILD)/tests/sim_seeds: $(call objects,tests/sim/*.c) $(BUILD)/obj/core.a $(BUILD)/obj/base.a
	$(LINK) $(SIM_WRAPPED) -lisal
