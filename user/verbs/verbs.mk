# The stand-ins for libibverbs and librdmacm, in a folder that only `mroce run` searches.

VERBS := $(BUILD)/lib/mroce/verbs
SYSTEM_IBVERBS := $(shell $(CC) -print-file-name=libibverbs.so)
LINK_STAND_IN = $(LINK) -shared -Wl,-soname,$(@F),--version-script,$(filter %.map,$^) \
	-Wl,-z,nodelete -L$(BUILD)/lib -lmroce -Wl,-rpath,'$$ORIGIN:$$ORIGIN/../..'
STAND_IN_PARTS := $(call objects,user/verbs/*.c) $(BUILD)/obj/base.a $(BUILD)/lib/libmroce.so

all: $(VERBS)/libibverbs.so $(VERBS)/librdmacm.so

# The system's headers declare what these define. The version scripts hide the rest.
$(BUILD)/obj/user/verbs/%.o: HOST_FLAGS += -fvisibility=default

$(VERBS)/libibverbs.so.1: $(call objects,user/verbs/ibverbs/*.c) $(STAND_IN_PARTS) \
		$(BUILD)/gen/libibverbs.map $(BUILD)/gen/providers.ld
	$(LINK_STAND_IN) $(filter %.ld,$^)

$(VERBS)/librdmacm.so.1: $(call objects,user/verbs/rdmacm/*.c) $(STAND_IN_PARTS) \
		user/verbs/rdmacm/librdmacm.map $(VERBS)/libibverbs.so.1
	$(LINK_STAND_IN) $(VERBS)/libibverbs.so.1

# NCCL opens the unversioned name.
$(VERBS)/%.so: $(VERBS)/%.so.1
	ln -sf $(<F) $@

# Vendors' libraries import the private symbols of the system's libibverbs, whose names and version
# change with each of its releases.
FROM_SYSTEM = mkdir -p $(@D) && nm --dynamic --defined-only $(SYSTEM_IBVERBS) | awk -f $(filter %.awk,$^)

$(BUILD)/gen/libibverbs.map: user/verbs/ibverbs/libibverbs.map user/verbs/ibverbs/providers.awk
	$(FROM_SYSTEM) -v output=versions >$@.private && cat $< $@.private >$@

$(BUILD)/gen/providers.ld: user/verbs/ibverbs/providers.awk
	$(FROM_SYSTEM) -v output=aliases >$@
