# The test network's forwarder, and the tools that test the test network.

LAB_OUTPUTS := $(addprefix $(BUILD)/lab/,forwarder forwarder.bpf.o probe pass.bpf.o)

.PHONY: lab
all lab: $(LAB_OUTPUTS)

$(BUILD)/lab/%.bpf.o: tests/lab/%.bpf.c
	$(COMPILE_BPF)

$(BUILD)/lab/forwarder: $(call objects,tests/lab/forwarder.c)
	$(LINK) -lbpf

$(BUILD)/lab/probe: $(call objects,tests/lab/probe.c)
	$(LINK)
