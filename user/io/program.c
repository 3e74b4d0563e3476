#include "io/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "abi/maps.h"
#include "base/channel.h"
#include "base/error.h"

/* A failure is one line; libbpf's own account of it is there for those who ask. */
__attribute__((format(printf, 2, 0))) static int
print_if_debugging(enum libbpf_print_level level, const char *format, va_list arguments)
{
	if (level == LIBBPF_DEBUG || !getenv("MROCE_DEBUG"))
		return 0;
	return vfprintf(stderr, format, arguments);
}

static int read_info(int fd, void *info, uint32_t bytes)
{
	return bpf_obj_get_info_by_fd(fd, info, &bytes) ? FAIL_ERRNO("cannot query a BPF object")
							: 0;
}

bool program_is_allowed(void)
{
	uint32_t id;

	return !bpf_prog_get_next_id(0, &id) || errno == ENOENT;
}

int program_load(struct program *program, const char *path)
{
	struct bpf_prog_info info = {0};

	libbpf_set_print(print_if_debugging);
	program->object = bpf_object__open(path);
	if (!program->object)
		return FAIL(errno, "cannot read %s: %m; build or install mroce again", path);
	if (bpf_object__load(program->object))
		return FAIL(
			errno,
			"the kernel refused the XDP program: %m; mroce needs Linux 6.1 or later, "
			"and MROCE_DEBUG=1 shows the kernel's reasons");

	struct bpf_program *entry =
		bpf_object__find_program_by_name(program->object, MRC_PROGRAM_NAME);

	if (!entry)
		return FAIL(ENOEXEC, "%s is not mroce's XDP object; build or install mroce again",
			    path);
	program->fd = fcntl(bpf_program__fd(entry), F_DUPFD_CLOEXEC, 0);

	int error = read_info(program->fd, &info, sizeof(info));

	program->id = info.id;
	return error;
}

int program_open_map(const struct program *program, const char *name)
{
	uint32_t ids[PROGRAM_MAX_MAPS];
	struct bpf_prog_info info = {.nr_map_ids = ARRAY_LENGTH(ids), .map_ids = (uintptr_t)ids};
	int error = read_info(program->fd, &info, sizeof(info));

	for (uint32_t i = 0; !error && i < MIN(info.nr_map_ids, ARRAY_LENGTH(ids)); i++) {
		struct bpf_map_info map = {0};
		int fd = bpf_map_get_fd_by_id(ids[i]);

		if (fd < 0)
			return FAIL_ERRNO("cannot open the XDP program's maps");
		error = read_info(fd, &map, sizeof(map));
		if (!error && !strcmp(map.name, name))
			return fd;
		close(fd);
	}
	return error ? error : FAIL(ENOENT, "the XDP program has no map %s", name);
}

static bool has_our_layout(const struct program *program)
{
	const struct mrc_layout_stamp ours = MRC_LAYOUT_STAMP;
	struct mrc_layout_stamp stamp = {0};
	struct bpf_map_info info = {0};
	int fd = program_open_map(program, MRC_LAYOUT_SECTION);
	uint32_t key = 0;

	if (fd >= 0 && !read_info(fd, &info, sizeof(info)) && info.value_size == sizeof(stamp))
		bpf_map_lookup_elem(fd, &key, &stamp);
	close_fd(&fd);
	return !memcmp(&stamp, &ours, sizeof(ours));
}

static int changed_meanwhile(const char *ifname)
{
	return FAIL(EAGAIN, "the XDP program on %s keeps changing; stop what does that", ifname);
}

static int adopt(struct program *program, const char *ifname, uint32_t id, bool is_generic)
{
	const char *mode = is_generic ? "xdpgeneric" : "xdp";
	struct bpf_prog_info info = {0};

	program->id = id;
	program->is_generic = is_generic;
	snprintf(program->mode_reason, sizeof(program->mode_reason), "as it was attached");
	program->fd = bpf_prog_get_fd_by_id(id);
	if (program->fd == -ENOENT)
		return changed_meanwhile(ifname);
	if (program->fd < 0)
		return FAIL(errno, "cannot open the XDP program on %s: %m; run mroced as root",
			    ifname);

	int error = read_info(program->fd, &info, sizeof(info));

	if (error)
		return error;
	if (strcmp(info.name, MRC_PROGRAM_NAME) != 0)
		return FAIL(
			EBUSY,
			"%s already runs the XDP program '%s' (id %u); stop its owner, or remove "
			"it with: ip link set dev %s %s off",
			ifname, info.name, id, ifname, mode);
	if (!has_our_layout(program))
		return FAIL(
			EPROTO,
			"the mroce program on %s is of another version; remove it with: ip link "
			"set dev %s %s off",
			ifname, ifname, mode);
	return 0;
}

int program_find_or_load(struct program *program, const char *ifname, uint32_t ifindex,
			 const char *path)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	libbpf_set_print(print_if_debugging);
	if (bpf_xdp_query((int)ifindex, 0, &query))
		return FAIL_ERRNO("cannot ask which XDP program %s runs", ifname);
	if (query.drv_prog_id || query.skb_prog_id)
		return adopt(program, ifname,
			     query.drv_prog_id ? query.drv_prog_id : query.skb_prog_id,
			     !query.drv_prog_id);

	int error = program_load(program, path);

	if (!error && !has_our_layout(program))
		return FAIL(EPROTO, "%s is of another version; build or install mroce again", path);
	return error;
}

static bool try_attach(struct program *program, uint32_t ifindex, uint32_t mode)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);

	program->link_fd = bpf_link_create(program->fd, (int)ifindex, BPF_XDP, &options);
	return program->link_fd >= 0;
}

int program_attach(struct program *program, const char *ifname, uint32_t ifindex)
{
	if (!program->object)
		return 0;
	if (try_attach(program, ifindex, XDP_FLAGS_DRV_MODE)) {
		snprintf(program->mode_reason, sizeof(program->mode_reason),
			 "the driver supports it");
		return 0;
	}
	if (errno == EBUSY || errno == EEXIST)
		return changed_meanwhile(ifname);
	snprintf(program->mode_reason, sizeof(program->mode_reason),
		 "the driver refused native mode (%m)");
	program->is_generic = true;
	if (try_attach(program, ifindex, XDP_FLAGS_SKB_MODE))
		return 0;
	return FAIL(errno, "cannot attach the XDP program to %s: %m; see: ip -d link show dev %s",
		    ifname, ifname);
}

int program_check_attached(const struct program *program, const char *ifname, uint32_t ifindex)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	if (bpf_xdp_query((int)ifindex, 0, &query))
		return FAIL_ERRNO("cannot ask which XDP program %s runs", ifname);
	if (query.drv_prog_id != program->id && query.skb_prog_id != program->id)
		return changed_meanwhile(ifname);
	return 0;
}

void program_close(struct program *program)
{
	close_fd(&program->link_fd);
	close_fd(&program->fd);
	bpf_object__close(program->object);
	*program = PROGRAM_INIT;
}
