# The manual pages, installing, and the Debian package. See docs/install.md.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),,$(PREFIX:/=))/etc
UNITDIR ?= $(PREFIX)/lib/systemd/system
VERSION := $(shell sed -n 's/^.define MROCE_VERSION "\(.*\)"/\1/p' include/mroce/mroce.h)

.PHONY: man install uninstall deb

all: man
man: $(BUILD)/man/man3/libmroce.3 $(BUILD)/gen/settings.man

$(BUILD)/man/man3/libmroce.3: docs/man/api.awk include/mroce/mroce.h include/mroce/controller.h
	rm -rf $(@D) && mkdir -p $(@D) && awk -v folder=$(@D) -f $^

$(BUILD)/gen/settings_man: $(call objects,docs/man/settings.c user/daemon/profile_table.c) \
		$(BUILD)/obj/core.a $(BUILD)/obj/base.a
	$(LINK)

$(BUILD)/gen/settings.man: $(BUILD)/gen/settings_man
	$< >$@

$(BUILD)/gen/reference: $(call objects,docs/man/reference.c) $(BUILD)/obj/core.a $(BUILD)/obj/base.a
	$(LINK)

.PHONY: reference tests
tests: $(BUILD)/gen/reference
reference: $(BUILD)/gen/reference
	$< >docs/reference.md

install uninstall: export BUILD := $(BUILD)
install uninstall: export DESTDIR := $(DESTDIR)
install uninstall: export PREFIX := $(PREFIX)
install uninstall: export LIBDIR := $(LIBDIR)
install uninstall: export SYSCONFDIR := $(SYSCONFDIR)
install uninstall: export UNITDIR := $(UNITDIR)
install uninstall: export VERSION := $(VERSION)

install: all
install uninstall:
	@scripts/packaging/files $@

deb:
	@BUILD=$(BUILD) scripts/packaging/deb
