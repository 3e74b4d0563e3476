# Linked against the system's libraries, as any program is. rdmacm.bats runs it on the stand-ins.

tests e2e: $(BUILD)/e2e/rdmacm

$(BUILD)/e2e/rdmacm: $(call objects,tests/e2e/rdmacm/*.c) $(BUILD)/obj/base.a $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) -lrdmacm -libverbs -lcmocka -ljansson
