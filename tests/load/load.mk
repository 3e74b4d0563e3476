# The programs behind `scripts/bench scale` and scripts/barrage.

.PHONY: tests load
tests load: $(addprefix $(BUILD)/load/,crowd entries barrage)

$(BUILD)/load/entries: $(call objects,tests/load/entries.c)
	$(LINK) -lbpf

$(BUILD)/load/crowd: $(call objects,tests/load/crowd/*.c user/cli/perf/pattern.c) \
		$(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE)

$(BUILD)/load/barrage: $(call objects,tests/load/barrage/*.c tests/bpf/rig/encoder.c) \
		$(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) -ljansson -lz
