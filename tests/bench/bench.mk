# The peers of scripts/bench that no package has.

BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,tcp_pingpong fabric_stream xsk_loop)

.PHONY: tests peers
tests peers: $(BENCH_PROGRAMS) $(BUILD)/bench/sink.bpf.o

$(BUILD)/bench/sink.bpf.o: tests/bench/sink.bpf.c
	$(COMPILE_BPF)

$(BUILD)/bench/tcp_pingpong: $(call objects,tests/bench/tcp_pingpong.c tests/bench/peer.c)
	$(LINK)

$(BUILD)/bench/fabric_stream: $(call objects,tests/bench/fabric_*.c tests/bench/peer.c)
	$(LINK) -lfabric

$(BUILD)/bench/xsk_loop: $(call objects,tests/bench/xsk_loop.c tests/lab/control.c)
	$(LINK) -lxdp -lbpf
