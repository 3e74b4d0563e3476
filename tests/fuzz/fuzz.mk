# The libFuzzer targets, as $(BUILD)/fuzz/bin/NAME, on one instrumented build of the product.

FUZZ := $(BUILD)/fuzz
FUZZ_CFLAGS ?= -O1 -gline-tables-only
# Inputs choose values relative to valid ones, so tracing comparisons would cost time for nothing.
FUZZ_FLAGS := $(filter-out -fsanitize=% -fPIC,$(HOST_FLAGS)) $(FUZZ_CFLAGS) \
	-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer \
	-fno-sanitize-coverage=trace-cmp
# The product's calls of these go to rig/system.c; those of libFuzzer and the sanitizers do not.
FUZZ_REPLACED := arc4random arc4random_buf clock_gettime epoll_pwait2 mmap munmap pthread_create \
	pthread_detach

fuzz_objects = $(patsubst %.c,$(BUILD)/obj/fuzz/%.o, \
	$(filter-out user/daemon/main.c,$(wildcard $(1))))

.PHONY: tests fuzz-tests
tests: fuzz-tests
fuzz-tests: $(addprefix $(FUZZ)/bin/,packet handshake control)

# The product's warnings are judged in its own build, with its own compiler.
$(BUILD)/obj/fuzz/user/%.o: FUZZ_FLAGS += -w

$(BUILD)/obj/fuzz/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/fuzz/product.a: $(call fuzz_objects,$(patsubst %,user/%/*.c,core daemon io base))
	rm -f $@ && $(AR) rcs $@ $^
	objcopy $(foreach name,$(FUZZ_REPLACED),--redefine-sym $(name)=system_$(name)) $@

$(FUZZ)/bin/packet: $(call fuzz_objects,tests/fuzz/packet/*.c)
$(FUZZ)/bin/handshake: $(call fuzz_objects,tests/fuzz/handshake.c tests/fuzz/rig/*.c)
$(FUZZ)/bin/control: $(call fuzz_objects,tests/fuzz/control.c tests/fuzz/rig/*.c)
$(FUZZ)/bin/%: $(call fuzz_objects,tests/fuzz/support/*.c) $(BUILD)/obj/fuzz/product.a
	@mkdir -p $(@D)
	$(CLANG) $(FUZZ_FLAGS) -Wl,--wrap=procmem_is_genuine -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(DAEMON_LIBS) -lz
