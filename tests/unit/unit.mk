# One cmocka program for each file: tests/unit/core/rto.c becomes $(BUILD)/tests/unit_core_rto.

UNIT_SUITES := $(patsubst tests/unit/%.c,%,$(filter-out tests/unit/support/%,$(wildcard tests/unit/*/*.c)))
UNIT_SUPPORT := $(call objects,tests/unit/support/*.c)
# support/heap.c stands in for these.
UNIT_WRAPPED := $(foreach name,malloc calloc realloc reallocarray free,-Wl,--wrap=$(name))

# The sources under test that the product keeps in no archive.
$(BUILD)/obj/unit.a: $(call objects,user/daemon/handshake.c user/lib/sized.c $(PROFILE_SOURCES) \
	$(addprefix user/daemon/,wiring.c placement.c outlet.c feeder.c pressure.c) \
	$(addprefix user/io/,port.c loop.c tap.c wary.c) \
	$(addprefix user/cli/perf/,histogram.c pattern.c plan.c))

# An object that is added to it can be older than the archive.
$(BUILD)/obj/unit.a: tests/unit/unit.mk

.PHONY: tests unit-tests
tests: unit-tests

define UNIT_PROGRAM
unit-tests: $(BUILD)/tests/unit_$(subst /,_,$(1))
$(BUILD)/tests/unit_$(subst /,_,$(1)): $(call objects,tests/unit/$(1).c) $(UNIT_SUPPORT) \
		$(BUILD)/obj/unit.a $(BUILD)/obj/core.a $(BUILD)/obj/base.a
	$$(LINK) $$(UNIT_WRAPPED) -lcmocka -lisal $$(PROFILE_LIBS)
endef
$(foreach suite,$(UNIT_SUITES),$(eval $(call UNIT_PROGRAM,$(suite))))

$(BUILD)/obj/unit.a: $(call objects,user/cli/doctor/findings.c user/cli/doctor/outlook.c \
	user/cli/fields.c user/io/drivers.c user/io/xdp_size.c)

$(BUILD)/obj/unit.a: $(call objects,user/daemon/vigil.c user/io/tcp.c)

$(BUILD)/obj/unit.a: $(call objects,user/daemon/privilege.c)
$(BUILD)/tests/unit_daemon_privilege: private PROFILE_LIBS += -lcap -lseccomp

CONFORM_UNITS := $(addprefix $(BUILD)/tests/unit_conform_,codec capture_rules capture_forms \
	capture_pcapng)
$(BUILD)/obj/unit.a: $(call objects,user/conform/codec/*.c user/conform/capture/*.c)
$(CONFORM_UNITS): PROFILE_LIBS += -lpcap -lz

# The objects that these load.
$(addprefix $(BUILD)/tests/unit_,daemon_config daemon_controllers daemon_profile controllers_cubic \
	controllers_delay): | $(CONTROLLERS) $(EXAMPLE_CONTROLLERS) $(BUILD)/lib/libmroce.so

$(BUILD)/tests/unit_cli_doctor: | $(BUILD)/lib/libmroce.so
$(BUILD)/tests/unit_cli_doctor: private PROFILE_LIBS += $(LIBMROCE)
$(BUILD)/tests/unit_daemon_outlet: private PROFILE_LIBS += -lbpf
