#include "control.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>

static const char *const fault_names[LAB_FAULTS] = {
	[LAB_LOSS] = "loss",
	[LAB_DUPLICATE] = "duplicate",
	[LAB_CORRUPT] = "corrupt",
	[LAB_MARK] = "mark",
};

int must(int result, const char *action)
{
	if (result < 0)
		err(EXIT_FAILURE, "cannot %s", action);
	return result;
}

struct bpf_object *load_object(const char *path)
{
	struct bpf_object *object = bpf_object__open(path);

	if (!object)
		err(EXIT_FAILURE, "cannot open %s", path);
	must(bpf_object__load(object), "load the forwarder");
	return object;
}

int program_fd(const struct bpf_object *object, const char *name)
{
	const struct bpf_program *program = bpf_object__find_program_by_name(object, name);

	if (!program)
		errx(EXIT_FAILURE, "the object has no program %s", name);
	return bpf_program__fd(program);
}

void attach_ingress(int ifindex, int program)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .prog_fd = program, .handle = 1, .priority = 1);

	must(bpf_tc_hook_create(&hook), "add a clsact qdisc (CONFIG_NET_SCH_INGRESS)");
	must(bpf_tc_attach(&hook, &filter), "attach to tc (CONFIG_NET_CLS_BPF)");
}

__u32 ingress_program_id(int ifindex)
{
	LIBBPF_OPTS(bpf_tc_hook, hook, .ifindex = ifindex, .attach_point = BPF_TC_INGRESS);
	LIBBPF_OPTS(bpf_tc_opts, filter, .handle = 1, .priority = 1);

	must(bpf_tc_query(&hook, &filter), "query a port");
	return filter.prog_id;
}

int open_program_map(__u32 program_id, const char *name)
{
	__u32 map_ids[8];
	struct bpf_prog_info program = {
		.nr_map_ids = sizeof(map_ids) / sizeof(map_ids[0]),
		.map_ids = (__u64)(unsigned long)map_ids,
	};
	__u32 capacity = program.nr_map_ids, size = sizeof(program);
	int fd;

	fd = must(bpf_prog_get_fd_by_id(program_id), "find the forwarder");
	must(bpf_obj_get_info_by_fd(fd, &program, &size), "list the forwarder's maps");
	close(fd);

	for (__u32 i = 0; i < program.nr_map_ids && i < capacity; i++) {
		struct bpf_map_info map = {0};

		size = sizeof(map);
		fd = must(bpf_map_get_fd_by_id(map_ids[i]), "open a map");
		must(bpf_obj_get_info_by_fd(fd, &map, &size), "name a map");
		if (strcmp(map.name, name) == 0)
			return fd;
		close(fd);
	}
	errx(EXIT_FAILURE, "the port's program has no map %s", name);
}

enum lab_fault parse_fault(const char *name)
{
	for (enum lab_fault fault = 0; fault < LAB_FAULTS; fault++)
		if (strcmp(name, fault_names[fault]) == 0)
			return fault;
	errx(EXIT_FAILURE, "there is no fault '%s'", name);
}

__u64 parse_threshold(const char *text)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || *end || !(percent >= 0 && percent <= 100))
		errx(EXIT_FAILURE, "'%s' is not a number from 0 to 100", text);
	return (__u64)(percent / 100 * LAB_ALWAYS);
}

__u64 parse_number(const char *text, __u64 min, __u64 max)
{
	char *end;
	__u64 value = strtoull(text, &end, 10);

	if (end == text || *end || value < min || value > max)
		errx(EXIT_FAILURE, "'%s' is not a number from %llu to %llu", text, min, max);
	return value;
}
