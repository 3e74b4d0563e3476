/* What the lab's programs share. Each function ends the program with a message if it fails. */
#ifndef LAB_CONTROL_H
#define LAB_CONTROL_H

#include <bpf/libbpf.h>

#include "forwarder.h"

/* For calls of libbpf and libc, which both return a negative number and set errno. */
int must(int result, const char *action);

struct bpf_object *load_object(const char *path);
int program_fd(const struct bpf_object *object, const char *name);
void attach_ingress(int ifindex, int program);
__u32 ingress_program_id(int ifindex);
int open_program_map(__u32 program_id, const char *name);

enum lab_fault parse_fault(const char *name);
/* From a percentage. */
__u64 parse_threshold(const char *text);
__u64 parse_number(const char *text, __u64 min, __u64 max);

#endif
