# The packet tables, and the other tests that run the XDP object with BPF_PROG_TEST_RUN.

BPF_TESTS := $(patsubst tests/bpf/%_test.c,$(BUILD)/tests/bpf_%,$(wildcard tests/bpf/*_test.c))

.PHONY: tests
tests: $(BPF_TESTS)

$(BUILD)/obj/bpf_rig.a: $(call objects,tests/bpf/rig/*.c)
$(BUILD)/obj/bpf_rows.a: $(call objects,tests/bpf/rows/*.c)

$(BPF_TESTS): $(BUILD)/tests/bpf_%: $(BUILD)/obj/tests/bpf/%_test.o $(BUILD)/obj/bpf_rows.a \
		$(BUILD)/obj/bpf_rig.a $(INTERNALS) | $(XDP_OBJECT)
	$(LINK) $(DAEMON_LIBS) -lcmocka -lz

# For scripts/bench capture.
.PHONY: tap-cost
tap-cost: $(BUILD)/bench/tap_cost $(BUILD)/bench/untapped.bpf.o

$(BUILD)/bench/tap_cost: $(BUILD)/obj/tests/bpf/tap_cost.o $(BUILD)/obj/bpf_rig.a $(INTERNALS) \
		| $(XDP_OBJECT)
	$(LINK) $(DAEMON_LIBS) -lcmocka -lz

$(BUILD)/bench/untapped.bpf.o: bpf/mroce.bpf.c $(BUILD)/gen/crc_table.inc Makefile
	$(COMPILE_BPF) -DMRC_WITHOUT_TAP
