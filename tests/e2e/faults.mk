# Tests that kill daemons, and so start their own.

tests e2e: $(BUILD)/e2e/faults

$(BUILD)/e2e/faults: $(call objects,tests/e2e/faults/*.c \
		$(addprefix tests/e2e/libmroce/,fixture.c by_hand.c)) \
		$(BUILD)/obj/base.a $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) -lcmocka -ljansson
