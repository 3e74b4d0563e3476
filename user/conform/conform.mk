# The conformance kit. Its agent links the system's libibverbs and nothing of mroce's.

CONFORM_SOURCES := $(addprefix user/conform/,codec/*.c capture/*.c run/*.c)
CONFORM_LIBS := -lpcap -ljansson -lz -lm

$(BUILD)/bin/mroce: $(call objects,$(CONFORM_SOURCES))

all: $(BUILD)/bin/mroce-conform-agent

$(BUILD)/bin/mroce-conform-agent: $(call objects,user/conform/agent/*.c)
	$(LINK) -libverbs

include user/conform/run/run.mk
