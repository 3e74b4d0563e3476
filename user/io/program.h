/*
 * The XDP program: loading and attaching our own, or adopting one that `ip link` attached. -EAGAIN
 * from any call means that someone else has just attached or removed one.
 */
#pragma once

#include "base/util.h"
#include "proto/state.h"

#define PROGRAM_MAX_MAPS 64

struct program {
	struct bpf_object *object; /* NULL if adopted */
	int fd;
	int claim_fd;
	uint32_t id;
	/* Those on other interfaces, kept open since that takes CAP_SYS_ADMIN. */
	struct {
		uint32_t id;
		int fd;
	} copies[MRC_MAX_PORTS];
	uint32_t copy_count;
};

#define PROGRAM_INIT ((struct program){.fd = -1, .claim_fd = -1})

/* The program on one interface. */
struct attachment {
	uint32_t ifindex;     /* zero until program_look() */
	int link_fd;	      /* if the attachment is ours; it goes with the process */
	struct program found; /* the copy that was there, if any, which may be the program itself */
	bool has_replaced;    /* that copy */
	bool is_generic;
	char mode_reason[320];
};

#define ATTACHMENT_INIT ((struct attachment){.link_fd = -1, .found = PROGRAM_INIT})

/* Capabilities do not tell: those of a user namespace count for nothing with BPF. */
bool program_is_allowed(void);

/* Loads the object at `path`, and attaches it nowhere. */
int program_load(struct program *program, const char *path);

/* The same, but refuses an object of another version. */
int program_load_checked(struct program *program, const char *path);

/* Fails if the interface has a program that is not ours. Adopts one that is, unless `program` is
 * open already. */
int program_find(struct program *program, const char *ifname, uint32_t ifindex);

/* Keeps other daemons from the program's maps. They could get at them through another interface. */
int program_claim(struct program *program);

/* Begins an attachment with the copy of the program that the interface has, if any. */
int program_look(const struct program *program, struct attachment *attachment, const char *ifname,
		 uint32_t ifindex);

/* If there was none. But for -EAGAIN, the message of an error is the kernel's reason alone. */
int program_attach(const struct program *program, struct attachment *attachment, const char *ifname,
		   bool is_generic);

/* Puts the program in the place of another copy, if that is what was found. No daemon may be using
 * that. */
int program_replace_copy(const struct program *program, struct attachment *attachment,
			 const char *ifname);

int program_check_attached(const struct program *program, const char *ifname, uint32_t ifindex);

/* Leaves the interface as it was found. */
void program_detach(const struct program *program, struct attachment *attachment);

/*
 * Returns a new descriptor for one of the program's maps, or a negative errno. For an adopted
 * program that works only during set-up.
 */
int program_open_map(const struct program *program, const char *name);

/* The same for its types. */
int program_open_btf(const struct program *program);

void program_close(struct program *program);
