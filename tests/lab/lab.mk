# The test network's forwarder and switches, and the tools that test the test network.

LAB_PROGRAMS := $(addprefix $(BUILD)/lab/,forwarder fabric flood probe)
LAB_OUTPUTS := $(LAB_PROGRAMS) $(addprefix $(BUILD)/lab/,forwarder.bpf.o fabric.bpf.o pass.bpf.o)

.PHONY: lab
all lab: $(LAB_OUTPUTS)

$(BUILD)/lab/%.bpf.o: tests/lab/%.bpf.c
	$(COMPILE_BPF)

$(LAB_PROGRAMS): $(BUILD)/lab/%: $(BUILD)/obj/tests/lab/%.o $(call objects,tests/lab/control.c)
	$(LINK) -lbpf
