# The cluster simulator: the transport core on every host of a fabric. scripts/cluster runs it.

CLUSTER_BORROWED := $(addprefix tests/sim/,draw.c events.c machine.c scratch.c)

.PHONY: tests cluster
tests: cluster
cluster: $(BUILD)/tests/cluster $(CONTROLLERS)

$(BUILD)/tests/cluster: $(call objects,tests/cluster/*.c $(CLUSTER_BORROWED) $(PROFILE_SOURCES)) \
		$(BUILD)/obj/core.a $(BUILD)/obj/base.a
	$(LINK) $(SIM_WRAPPED) -lisal $(PROFILE_LIBS)
