# The built-in cases, as C. They depend on their folder too, for when one is removed.

CONFORM_CASES := $(sort $(wildcard user/conform/cases/*.cases))

$(BUILD)/bin/mroce: $(BUILD)/obj/$(BUILD)/gen/cases.o

$(BUILD)/gen/cases.c: $(CONFORM_CASES) user/conform/cases user/conform/run/run.mk
	@mkdir -p $(@D)
	{ echo '#include "conform/run/syntax.h"'; \
	  echo 'const struct built_in_file built_in_files[] = {'; \
	  for file in $(CONFORM_CASES); do \
		echo "{\"$${file##*/}\", (const unsigned char[]){"; \
		od -An -v -tu1 $$file | sed 's/[0-9]\+/&,/g'; \
		echo '0}},'; \
	  done; \
	  echo '{0}};'; } >$@
