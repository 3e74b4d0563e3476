# The programs that the end-to-end tests run.

.PHONY: tests e2e
tests e2e: $(BUILD)/e2e/probe $(BUILD)/e2e/echo $(BUILD)/e2e/api $(BUILD)/e2e/verbs

$(BUILD)/e2e/probe: $(call objects,tests/e2e/probe.c)
	$(LINK) -lz

$(BUILD)/e2e/echo: $(call objects,tests/e2e/echo.c)
	$(LINK)

$(BUILD)/e2e/api: $(call objects,tests/e2e/libmroce/*.c user/daemon/handshake.c) \
		$(BUILD)/obj/base.a $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) -lcmocka -ljansson

$(BUILD)/e2e/verbs: $(call objects,tests/e2e/verbs/*.c \
		$(addprefix tests/e2e/libmroce/,main.c fixture.c ordinary_memory.c)) \
		$(BUILD)/obj/base.a $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) -libverbs -lcmocka -ljansson
