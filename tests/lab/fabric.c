/*
 * Loads and controls the switches of the lab's fabric, inside the namespace that holds their ports.
 * scripts/lab has checked the values, and leaves the names of links to this program.
 */
#include <err.h>
#include <fnmatch.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <bpf/bpf.h>

#include "control.h"
#include "fabric.h"

static const char usage[] = "usage: fabric attach OBJECT HOSTS LEAVES SPINES PLANES PORTS\n"
			    "       fabric set [NAME VALUE]...\n"
			    "       fabric stats\n";

static const struct fabric_settings defaults = {.queue_bytes = 128 << 10, .reorder_us = 500};

static const char *const direction_names[FABRIC_DIRECTIONS] = {"uplink", "downlink"};
static const char *const state_names[FABRIC_STATES] = {"up", "down", "silent"};

static const char *const count_names[FABRIC_COUNTS] = {
	[FABRIC_PACKETS] = "packets",	    [FABRIC_BYTES] = "bytes",
	[FABRIC_OVERFLOWED] = "overflowed", [FABRIC_MARKED] = "marked",
	[FABRIC_DROPPED] = "dropped",	    [FABRIC_BLACKHOLED] = "blackholed",
	[FABRIC_UNROUTABLE] = "unroutable", [FABRIC_DUPLICATED] = "duplicated",
	[FABRIC_CORRUPTED] = "corrupted",   [FABRIC_REORDERED] = "reordered",
};

struct link {
	char name[48];
	__u32 number, plane;
	struct fabric_settings old[FABRIC_DIRECTIONS], new[FABRIC_DIRECTIONS];
	bool rate_given, state_given;
};

struct fabric {
	int settings_map, traffic_map;
	size_t link_count;
	struct link links[FABRIC_LINKS];
};

static __u64 unix_time_us(void)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	return (__u64)now.tv_sec * 1000000 + (__u64)now.tv_nsec / 1000;
}

static bool is_host_link(const struct link *link)
{
	return link->number < FABRIC_HOST_LINKS;
}

static struct link *add_link(struct fabric *fabric, __u32 number, __u32 plane)
{
	struct link *link = &fabric->links[fabric->link_count++];

	link->number = number;
	link->plane = plane;
	for (enum fabric_direction way = 0; way < FABRIC_DIRECTIONS; way++) {
		__u32 lane = fabric_lane(number, way);

		must(bpf_map_lookup_elem(fabric->settings_map, &lane, &link->old[way]),
		     "read a link's settings");
		link->new[way] = link->old[way];
	}
	return link;
}

static void list_links(struct fabric *fabric, const struct fabric_shape *shape)
{
	struct link *link;

	for (__u32 host = 0; host < shape->hosts; host++) {
		for (__u32 port = 0; port < shape->ports; port++) {
			link = add_link(fabric, fabric_host_link(host, port), port % shape->planes);
			snprintf(link->name, sizeof(link->name), "%c.%u", 'a' + host, port);
		}
	}
	for (__u32 i = 0; i < shape->planes * shape->leaves * shape->spines; i++) {
		__u32 spine = i % shape->spines, leaf = i / shape->spines % shape->leaves;
		__u32 plane = i / shape->spines / shape->leaves;

		link = add_link(fabric, fabric_spine_link(plane, leaf, spine), plane);
		snprintf(link->name, sizeof(link->name), "leaf%u-spine%u.%u", leaf, spine, plane);
	}
}

static void open_fabric(struct fabric *fabric)
{
	__u32 program = ingress_program_id(FABRIC_QUEUE_OUT), key = 0;
	struct fabric_shape shape;

	must(bpf_map_lookup_elem(open_program_map(program, "fabric_shape"), &key, &shape),
	     "read the fabric's shape");
	fabric->settings_map = open_program_map(program, "fabric_settings");
	fabric->traffic_map = open_program_map(program, "fabric_traffic");
	list_links(fabric, &shape);
}

static void store_link(const struct fabric *fabric, struct link *link)
{
	__u32 was = link->old[0].state, is = link->new[0].state;
	__u64 now = unix_time_us();

	for (enum fabric_direction way = 0; way < FABRIC_DIRECTIONS; way++) {
		struct fabric_settings *new = &link->new[way];
		__u32 lane = fabric_lane(link->number, way);

		if (memcmp(new, &link->old[way], sizeof(*new)) == 0)
			continue;
		if (is != was || !new->state_since_us)
			new->state_since_us = now;
		must(bpf_map_update_elem(fabric->settings_map, &lane, new, BPF_ANY), "set a link");
	}
}

/*
 * What tc and ip have to do. It follows from what was asked for and not from what has changed, so
 * that a command which was interrupted before they ran can be repeated.
 */
static void print_chores(const struct link *link)
{
	for (enum fabric_direction way = 0; way < FABRIC_DIRECTIONS; way++)
		if (link->rate_given && link->new[way].rate)
			printf("rate %x %llu\n",
			       FABRIC_CLASS_FIRST_LANE + fabric_lane(link->number, way),
			       link->new[way].rate);
	if (link->state_given && is_host_link(link))
		printf("carrier %s %s\n", link->name,
		       link->new[0].state == FABRIC_DOWN ? "down" : "up");
}

static void attach(struct fabric *fabric, const char *path, char **words)
{
	struct bpf_object *object = load_object(path);
	int map = must(bpf_object__find_map_fd_by_name(object, "fabric_shape"), "find the shape");
	struct fabric_shape shape = {
		.hosts = (__u32)parse_number(words[0], 1, FABRIC_MAX),
		.leaves = (__u32)parse_number(words[1], 1, FABRIC_MAX),
		.spines = (__u32)parse_number(words[2], 0, FABRIC_MAX),
		.planes = (__u32)parse_number(words[3], 1, FABRIC_MAX),
		.ports = (__u32)parse_number(words[4], 1, FABRIC_MAX),
	};
	__u32 key = 0;

	must(bpf_map_update_elem(map, &key, &shape, BPF_ANY), "set the fabric's shape");
	attach_ingress(FABRIC_QUEUE_OUT, program_fd(object, "fabric_resume"));
	open_fabric(fabric);
	for (size_t i = 0; i < fabric->link_count; i++) {
		struct link *link = &fabric->links[i];

		link->new[FABRIC_UPLINK] = link->new[FABRIC_DOWNLINK] = defaults;
		store_link(fabric, link);
		if (is_host_link(link))
			attach_ingress(FABRIC_FIRST_PORT + (int)link->number,
				       program_fd(object, "fabric_receive"));
	}
	bpf_object__close(object);
}

/* A pattern may leave out the dot and the number at the end of a name. */
static bool matches(const struct link *link, const char *pattern)
{
	char plane[16], stem[sizeof(link->name)];

	snprintf(plane, sizeof(plane), "plane%u", link->plane);
	snprintf(stem, sizeof(stem), "%.*s", (int)strcspn(link->name, "."), link->name);
	return strcmp(pattern, "all") == 0 || strcmp(pattern, plane) == 0 ||
	       strcmp(pattern, is_host_link(link) ? "hosts" : "spines") == 0 ||
	       fnmatch(pattern, link->name, 0) == 0 || fnmatch(pattern, stem, 0) == 0;
}

static enum fabric_state parse_state(const char *name)
{
	for (enum fabric_state state = 0; state < FABRIC_STATES; state++)
		if (strcmp(name, state_names[state]) == 0)
			return state;
	errx(EXIT_FAILURE, "there is no state '%s'", name);
}

static __u32 parse_ecn(const char *text)
{
	if (strcmp(text, "auto") == 0)
		return FABRIC_ECN_AUTO;
	return strcmp(text, "off") == 0 ? FABRIC_ECN_OFF : (__u32)parse_number(text, 1, INT32_MAX);
}

/* Returns false if `name` is a fault's. */
static bool set_property(struct fabric_settings *lane, const char *name, const char *value)
{
	if (strcmp(name, "rate") == 0)
		lane->rate = strcmp(value, "none") == 0 ? 0 : parse_number(value, 1, INT64_MAX);
	else if (strcmp(name, "queue") == 0)
		lane->queue_bytes = (__u32)parse_number(value, 1, INT32_MAX);
	else if (strcmp(name, "ecn") == 0)
		lane->ecn_bytes = parse_ecn(value);
	else if (strcmp(name, "state") == 0)
		lane->state = parse_state(value);
	else if (strcmp(name, "reorder-us") == 0)
		lane->reorder_us = (__u32)parse_number(value, 1, INT32_MAX);
	else
		return false;
	return true;
}

static void set_fault(struct fabric_settings *lane, const char *name, const char *value)
{
	if (strcmp(name, "reorder") == 0)
		lane->reorder_threshold = parse_threshold(value);
	else
		lane->threshold[parse_fault(name)] = parse_threshold(value);
}

/* With no pattern a fault is for the lanes into the hosts, so that it strikes once on any path. */
static void set_matching(struct fabric *fabric, const char *pattern, const char *name,
			 const char *value)
{
	bool found = false;

	for (size_t i = 0; i < fabric->link_count; i++) {
		struct link *link = &fabric->links[i];

		if (pattern && !matches(link, pattern))
			continue;
		found = true;
		link->rate_given |= strcmp(name, "rate") == 0;
		link->state_given |= strcmp(name, "state") == 0;
		for (enum fabric_direction way = 0; way < FABRIC_DIRECTIONS; way++)
			if (!set_property(&link->new[way], name, value) &&
			    (pattern || (is_host_link(link) && way == FABRIC_DOWNLINK)))
				set_fault(&link->new[way], name, value);
	}
	if (!found)
		errx(EXIT_FAILURE, "no link matches '%s'; the links are %s to %s", pattern,
		     fabric->links[0].name, fabric->links[fabric->link_count - 1].name);
}

/* `words` holds pairs of a name and a value, and ends with NULL. A mistake changes nothing. */
static void set_links(struct fabric *fabric, char **words)
{
	const char *pattern = NULL;

	open_fabric(fabric);
	for (; *words; words += 2) {
		if (strcmp(words[0], "link") == 0)
			pattern = words[1];
		else
			set_matching(fabric, pattern, words[0], words[1]);
	}
	for (size_t i = 0; i < fabric->link_count; i++) {
		store_link(fabric, &fabric->links[i]);
		print_chores(&fabric->links[i]);
	}
}

static void print_time(const char *key, __u64 us)
{
	printf("\"%s\": %llu.%06llu", key, us / 1000000, us % 1000000);
}

static void print_limit(const char *key, __u64 value, bool is_set)
{
	if (is_set)
		printf(", \"%s\": %llu", key, value);
	else
		printf(", \"%s\": null", key);
}

static void print_link(const struct fabric *fabric, const struct link *link)
{
	const struct fabric_settings *settings = &link->old[FABRIC_UPLINK];

	printf("\"%s\": {\"state\": \"%s\", ", link->name, state_names[settings->state]);
	print_time("state_since", settings->state_since_us);
	print_limit("rate", settings->rate, settings->rate);
	print_limit("queue", settings->queue_bytes, true);
	print_limit("ecn", fabric_ecn_bytes(settings), settings->ecn_bytes != FABRIC_ECN_OFF);
	for (enum fabric_direction way = 0; way < FABRIC_DIRECTIONS; way++) {
		__u32 lane = fabric_lane(link->number, way);
		struct fabric_traffic traffic;

		must(bpf_map_lookup_elem(fabric->traffic_map, &lane, &traffic), "read the counts");
		printf(", \"%s\": {", direction_names[way]);
		for (int what = 0; what < FABRIC_COUNTS; what++)
			printf("\"%s\": %llu, ", count_names[what], traffic.counts[what]);
		printf("\"backlog\": %u}", fabric_backlog(&traffic));
	}
	putchar('}');
}

static void print_stats(struct fabric *fabric)
{
	open_fabric(fabric);
	putchar('{');
	print_time("time", unix_time_us());
	for (size_t i = 0; i < fabric->link_count; i++) {
		fputs(i ? ",\n" : ", \"links\": {\n", stdout);
		print_link(fabric, &fabric->links[i]);
	}
	puts("\n}}");
}

int main(int argc, char **argv)
{
	static struct fabric fabric;

	if (argc == 8 && strcmp(argv[1], "attach") == 0) {
		attach(&fabric, argv[2], argv + 3);
	} else if (argc >= 2 && argc % 2 == 0 && strcmp(argv[1], "set") == 0) {
		set_links(&fabric, argv + 2);
	} else if (argc == 2 && strcmp(argv[1], "stats") == 0) {
		print_stats(&fabric);
	} else {
		fputs(usage, stderr);
		return EXIT_FAILURE;
	}
	return EXIT_SUCCESS;
}
