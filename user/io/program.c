#include "io/program.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/if_link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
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

/* The name makes libbpf probe the kernel for names now, while it may still load a program. */
bool program_is_allowed(void)
{
	int fd = bpf_map_create(BPF_MAP_TYPE_XSKMAP, "mroce_probe", sizeof(uint32_t),
				sizeof(uint32_t), 1, NULL);
	bool is_allowed = fd >= 0;

	close_fd(&fd);
	return is_allowed;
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

static int duplicate(int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? FAIL_ERRNO("cannot open a part of the XDP program") : copy;
}

int program_open_btf(const struct program *program)
{
	struct bpf_prog_info info = {0};

	if (program->object)
		return duplicate(bpf_object__btf_fd(program->object));

	int error = read_info(program->fd, &info, sizeof(info));
	int fd = error ? error : bpf_btf_get_fd_by_id(info.btf_id);

	return fd < 0 ? FAIL(-fd, "cannot open the XDP program's types: %s", strerror(-fd)) : fd;
}

int program_open_map(const struct program *program, const char *name)
{
	const struct bpf_map *own =
		program->object ? bpf_object__find_map_by_name(program->object, name) : NULL;

	if (own)
		return duplicate(bpf_map__fd(own));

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
	program->fd = bpf_prog_get_fd_by_id(id);
	if (program->fd == -ENOENT)
		return changed_meanwhile(ifname);
	if (program->fd < 0)
		return FAIL(errno,
			    "%s runs an XDP program (id %u), and mroced can look at one only as it "
			    "starts, with CAP_SYS_ADMIN; remove it with: ip link set dev %s %s off",
			    ifname, id, ifname, mode);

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

int program_load_checked(struct program *program, const char *path)
{
	int error = program_load(program, path);

	if (!error && !has_our_layout(program))
		return FAIL(EPROTO, "%s is of another version; build or install mroce again", path);
	return error;
}

/* Returns -1 unless the program or one of its copies has this id. */
static int find_known(const struct program *program, uint32_t id)
{
	for (uint32_t i = 0; i < program->copy_count; i++) {
		if (program->copies[i].id == id)
			return program->copies[i].fd;
	}
	return program->id == id ? program->fd : -1;
}

/* Leaves `found` closed if the interface has no program. */
static int open_attached(const struct program *program, struct program *found, bool *is_generic,
			 const char *ifname, uint32_t ifindex)
{
	LIBBPF_OPTS(bpf_xdp_query_opts, query);

	libbpf_set_print(print_if_debugging);
	if (bpf_xdp_query((int)ifindex, 0, &query))
		return FAIL_ERRNO("cannot ask which XDP program %s runs", ifname);
	if (!query.drv_prog_id && !query.skb_prog_id)
		return 0;
	*is_generic = !query.drv_prog_id;

	uint32_t id = *is_generic ? query.skb_prog_id : query.drv_prog_id;
	int known = find_known(program, id);

	if (known < 0)
		return adopt(found, ifname, id, *is_generic);
	found->id = id;
	found->fd = duplicate(known);
	return MIN(found->fd, 0);
}

int program_find(struct program *program, const char *ifname, uint32_t ifindex)
{
	struct program found = PROGRAM_INIT;
	bool is_generic;
	int error = open_attached(program, &found, &is_generic, ifname, ifindex);

	if (!error && program->fd < 0) {
		*program = found;
	} else if (!error && found.id && program->copy_count < ARRAY_LENGTH(program->copies)) {
		program->copies[program->copy_count].id = found.id;
		program->copies[program->copy_count++].fd = found.fd;
	} else {
		program_close(&found);
	}
	return error;
}

/* Anyone can take a name, but only a holder who could be a daemon counts. */
static bool is_held_by_daemon(int fd, const struct sockaddr_un *name, socklen_t length)
{
	struct ucred holder;
	socklen_t bytes = sizeof(holder);

	return !connect(fd, (const struct sockaddr *)name, length) &&
	       !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &holder, &bytes) &&
	       (!holder.uid || holder.uid == geteuid());
}

/* An abstract socket's name is a lock that needs no file, and goes with the process. */
int program_claim(struct program *program)
{
	struct sockaddr_un name = {.sun_family = AF_UNIX};
	socklen_t length = (socklen_t)offsetof(struct sockaddr_un, sun_path[1]) +
			   (socklen_t)snprintf(name.sun_path + 1, sizeof(name.sun_path) - 1,
					       "mroce-program-%u", program->id);

	/* One that was loaded here is only on interfaces whose queues are ours. */
	if (program->object)
		return 0;
	program->claim_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (program->claim_fd >= 0 && !bind(program->claim_fd, (struct sockaddr *)&name, length) &&
	    !listen(program->claim_fd, SOMAXCONN))
		return 0;
	if (errno != EADDRINUSE)
		return FAIL_ERRNO("cannot claim the XDP program");
	if (!is_held_by_daemon(program->claim_fd, &name, length))
		return 0;
	return FAIL(EBUSY,
		    "another mroced is using the XDP program with id %u; stop it, or attach a copy "
		    "of its own to each interface",
		    program->id);
}

int program_look(const struct program *program, struct attachment *attachment, const char *ifname,
		 uint32_t ifindex)
{
	attachment->ifindex = ifindex;
	return open_attached(program, &attachment->found, &attachment->is_generic, ifname, ifindex);
}

/* libbpf has no other way to pass on what netlink says of an error. */
__attribute__((format(printf, 2, 0))) static int
keep_kernel_message(enum libbpf_print_level level UNUSED, const char *format, va_list arguments)
{
	static const char label[] = "Kernel error message: ";
	char line[256];

	vsnprintf(line, sizeof(line), format, arguments);
	line[strcspn(line, "\n")] = '\0';

	const char *start = strstr(line, label);

	if (start)
		error_set("%s", start + strlen(label));
	return 0;
}

/* A BPF link is refused without a word, so this asks for the same by netlink. */
static int explain_refusal(const struct program *program, int ifindex, uint32_t mode, int code)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, ours, .old_prog_fd = program->fd);

	error_set("%s", strerror(code));
	libbpf_set_print(keep_kernel_message);
	if (!bpf_xdp_attach(ifindex, program->fd, mode | XDP_FLAGS_UPDATE_IF_NOEXIST, NULL))
		bpf_xdp_detach(ifindex, mode, &ours);
	libbpf_set_print(print_if_debugging);
	return error_negate(code == EAGAIN ? EIO : code);
}

int program_attach(const struct program *program, struct attachment *attachment, const char *ifname,
		   bool is_generic)
{
	uint32_t mode = is_generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;
	int ifindex = (int)attachment->ifindex;
	LIBBPF_OPTS(bpf_link_create_opts, options, .flags = mode);
	int fd = bpf_link_create(program->fd, ifindex, BPF_XDP, &options);

	if (fd == -EBUSY || fd == -EEXIST)
		return changed_meanwhile(ifname);
	if (fd < 0)
		return explain_refusal(program, ifindex, mode, -fd);
	attachment->link_fd = fd;
	attachment->is_generic = is_generic;
	return 0;
}

/* In one step, and only if `old` is still there. */
static bool swap(const struct attachment *attachment, const struct program *old,
		 const struct program *new)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, options, .old_prog_fd = old->fd);
	uint32_t mode = attachment->is_generic ? XDP_FLAGS_SKB_MODE : XDP_FLAGS_DRV_MODE;

	return !bpf_xdp_attach((int)attachment->ifindex, new->fd, mode | XDP_FLAGS_REPLACE,
			       &options);
}

int program_replace_copy(const struct program *program, struct attachment *attachment,
			 const char *ifname)
{
	if (!attachment->found.id || attachment->found.id == program->id ||
	    attachment->has_replaced)
		return 0;
	attachment->has_replaced = swap(attachment, &attachment->found, program);
	if (attachment->has_replaced)
		return 0;
	if (errno == EEXIST)
		return changed_meanwhile(ifname);
	return FAIL(errno,
		    "cannot replace the copy of the XDP program on %s: %m; stop its owner, or "
		    "remove it",
		    ifname);
}

void program_detach(const struct program *program, struct attachment *attachment)
{
	if (attachment->has_replaced)
		swap(attachment, program, &attachment->found);
	close_fd(&attachment->link_fd);
	program_close(&attachment->found);
	*attachment = ATTACHMENT_INIT;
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
	while (program->copy_count)
		close_fd(&program->copies[--program->copy_count].fd);
	close_fd(&program->claim_fd);
	close_fd(&program->fd);
	bpf_object__close(program->object);
	*program = PROGRAM_INIT;
}
