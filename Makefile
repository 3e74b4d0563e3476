# Builds everything into $(BUILD), where it is usable in place.
#   WERROR=1     warnings are errors
#   SANITIZE=x   host code is built with -fsanitize=x
# scripts/packaging/packaging.mk has `install`, `uninstall` and `deb`.

BUILD ?= build
CLANG ?= clang
MPICC ?= mpicc
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wundef -Wvla -Wstrict-prototypes \
	$(if $(WERROR),-Werror)
INCLUDES := -Iinclude -Iuser -I$(BUILD)/gen
# Headers and queues are read through structs laid over bytes.
DIALECT := -std=gnu11 -fno-strict-aliasing
HOST_FLAGS := $(DIALECT) -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden $(INCLUDES) \
	$(WARNINGS) -Wmissing-prototypes \
	$(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
BPF_FLAGS := $(DIALECT) -target bpf -mcpu=v3 -O2 -g -ffreestanding $(INCLUDES) $(WARNINGS) \
	-idirafter /usr/include/$(shell $(CC) -print-multiarch) \
	$(if $(filter x86_64,$(shell uname -m)),-DMRC_TOTAL_STORE_ORDER)
MPI_FLAGS = $(DIALECT) $(WARNINGS) $(addprefix -isystem ,$(shell $(MPICC) --showme:incdirs))

# Nothing that is built says where it was built.
RELATIVE_PATHS = -ffile-prefix-map="$$PWD"=.

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard $(1)))
LINK = mkdir -p $(@D) && $(CC) $(HOST_FLAGS) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^)
COMPILE_BPF = mkdir -p $(@D) $(BUILD)/obj && \
	$(CLANG) $(BPF_FLAGS) $(RELATIVE_PATHS) -MMD -MP -MF $(BUILD)/obj/$(@F).d -c -o $@ $<

.PHONY: all mpi tests clean
.SECONDARY:
.DELETE_ON_ERROR:

XDP_OBJECT := $(BUILD)/lib/mroce/mroce.bpf.o
CONTROLLERS := $(patsubst user/%.c,$(BUILD)/lib/mroce/%.so,$(wildcard user/controllers/*.c))

SONAME := libmroce.so.1
PRODUCT := $(XDP_OBJECT) $(CONTROLLERS) \
	$(BUILD)/bin/mroced $(BUILD)/bin/mroce $(BUILD)/lib/libmroce.so
EXAMPLES := $(patsubst docs/examples/%.c,$(BUILD)/examples/%,$(wildcard docs/examples/*.c))
EXAMPLE_CONTROLLERS := $(patsubst docs/%.c,$(BUILD)/%.so,$(wildcard docs/examples/controllers/*.c))
# Programs one folder below $(BUILD) find the library from wherever the tree is. When it is installed
# in another folder than lib, lib/mroce is a link to a folder beside it.
LIBMROCE := -L$(BUILD)/lib -lmroce -Wl,-rpath,'$$ORIGIN/../lib/mroce/..:$$ORIGIN/../lib'
# What user/daemon/profile.h needs, for programs that link it without the rest of the daemon.
PROFILE_SOURCES := $(addprefix user/daemon/,config.c controllers.c prefix.c profile*.c writers.c)
PROFILE_LIBS := -ljansson -linih -ldl
DAEMON_LIBS := -lxdp -lbpf -lisal -lmnl -lcap -lseccomp $(PROFILE_LIBS)

all: $(PRODUCT) $(EXAMPLES) $(EXAMPLE_CONTROLLERS)

$(BUILD)/obj/base.a: $(call objects,user/base/*.c)
$(BUILD)/obj/core.a: $(call objects,user/core/*.c)
$(BUILD)/obj/io.a: $(call objects,user/io/*.c)
$(BUILD)/obj/%.a:
	rm -f $@ && $(AR) rcs $@ $(filter %.o,$^)

INTERNALS := $(BUILD)/obj/io.a $(BUILD)/obj/core.a $(BUILD)/obj/base.a

$(BUILD)/bin/mroced: $(call objects,user/daemon/*.c) $(INTERNALS)
	$(LINK) $(DAEMON_LIBS)

$(BUILD)/lib/$(SONAME): $(call objects,user/lib/*.c) $(BUILD)/obj/base.a user/lib/libmroce.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,user/lib/libmroce.map

$(BUILD)/lib/libmroce.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

$(BUILD)/bin/mroce: $(call objects,user/cli/*.c user/cli/*/*.c user/daemon/privilege.c) \
		$(INTERNALS) $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE) $(DAEMON_LIBS) $(CONFORM_LIBS) -lncurses -ltinfo

$(BUILD)/examples/%: $(BUILD)/obj/docs/examples/%.o $(BUILD)/lib/libmroce.so
	$(LINK) $(LIBMROCE)

# Not part of `all`, which needs no MPI.
mpi tests: $(BUILD)/examples/mpi/collectives

$(BUILD)/examples/mpi/collectives: docs/examples/mpi/collectives.c Makefile
	mkdir -p $(@D) && $(MPICC) $(DIALECT) $(WARNINGS) $(CFLAGS) -o $@ $<

$(BUILD)/lib/mroce/controllers/%.so: $(BUILD)/obj/user/controllers/%.o
	$(LINK) -shared -lm

$(BUILD)/examples/controllers/%.so: $(BUILD)/obj/docs/examples/controllers/%.o
	$(LINK) -shared

$(BUILD)/gen/crc_table: $(BUILD)/obj/bpf/crc_table.o
	$(LINK)

$(BUILD)/gen/crc_table.inc: $(BUILD)/gen/crc_table
	$< >$@

$(XDP_OBJECT): bpf/mroce.bpf.c $(BUILD)/gen/crc_table.inc Makefile
	$(COMPILE_BPF)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(CC) $(HOST_FLAGS) $(RELATIVE_PATHS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

print-%:
	@echo '$($*)'

clean:
	rm -rf $(BUILD)

include user/verbs/verbs.mk user/conform/conform.mk scripts/packaging/packaging.mk \
	$(wildcard tests/*/*.mk)
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
