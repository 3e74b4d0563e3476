# The daemon's own sources that have unit tests and need nothing more.

$(BUILD)/obj/unit.a: $(call objects,user/daemon/wiring.c)
