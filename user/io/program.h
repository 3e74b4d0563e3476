/*
 * The XDP program: loading and attaching our own, or adopting one that `ip link` attached. -EAGAIN
 * from any call means that someone else has just attached or removed one.
 */
#pragma once

#include "base/util.h"

#define PROGRAM_MAX_MAPS 64

struct program {
	struct bpf_object *object; /* NULL if adopted */
	int fd;
	int link_fd; /* the attachment, if it is ours; it goes with the process */
	uint32_t id;
	bool is_generic;
	char mode_reason[128];
};

#define PROGRAM_INIT ((struct program){.fd = -1, .link_fd = -1})

/* Capabilities do not tell: those of a user namespace count for nothing with BPF. */
bool program_is_allowed(void);

/* Loads the object at `path`, and attaches it nowhere. */
int program_load(struct program *program, const char *path);

/* Adopts the interface's program if it is ours, or else loads the object at `path`. */
int program_find_or_load(struct program *program, const char *ifname, uint32_t ifindex,
			 const char *path);

/* Attaches a program that was loaded: in the driver if that can be, else in generic mode. */
int program_attach(struct program *program, const char *ifname, uint32_t ifindex);

int program_check_attached(const struct program *program, const char *ifname, uint32_t ifindex);

/* Returns a new descriptor for one of the program's maps, or a negative errno. */
int program_open_map(const struct program *program, const char *name);

void program_close(struct program *program);
