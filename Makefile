# Builds everything into $(BUILD), where it is usable in place.
#   WERROR=1     warnings are errors
#   SANITIZE=x   host code is built with -fsanitize=x

BUILD ?= build
CLANG ?= clang
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	$(if $(WERROR),-Werror)
INCLUDES := -Iinclude -Iuser -I$(BUILD)/gen
HOST_FLAGS := -std=gnu11 -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden $(INCLUDES) \
	$(WARNINGS) -Wmissing-prototypes \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
BPF_FLAGS := -std=gnu11 -target bpf -mcpu=v3 -O2 -g -ffreestanding $(INCLUDES) $(WARNINGS) \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch) -fdebug-prefix-map=$(CURDIR)=. \
	$(if $(filter x86_64,$(shell uname -m)),-DMRC_TOTAL_STORE_ORDER)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LINK = mkdir -p $(@D) && $(CC) $(HOST_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^)
COMPILE_BPF = mkdir -p $(@D) $(BUILD)/obj && \
	$(CLANG) $(BPF_FLAGS) -MMD -MP -MF $(BUILD)/obj/$(@F).d -c -o $@ $<

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:

all:

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include tests/lab/lab.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
