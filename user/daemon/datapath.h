/* Which way packets move, XDP or UDP sockets: choosing it, opening it, and saying what it is. */
#pragma once

#include <jansson.h>

#include "daemon/modes.h"
#include "io/program.h"

struct daemon;
struct interface;

enum datapath_kind {
	DATAPATH_AUTO,
	DATAPATH_XDP,
	DATAPATH_UDP,
};

struct datapath {
	enum datapath_kind kind; /* never DATAPATH_AUTO once it is open */
	char reason[192];
	struct modes modes; /* that were asked for */
	struct program program;
	bool has_adopted_maps; /* and no other daemon is using them */
};

struct datapath_text {
	char text[1024];
};

const char *datapath_name(enum datapath_kind kind);
int datapath_parse(const char *name, enum datapath_kind *kind);

/* Opens the daemon's maps, and the port of each interface that is up. */
int datapath_open(struct daemon *daemon, enum datapath_kind wanted, const char *object_path);

/* Also after a failure to open, or with no attempt. */
void datapath_close(struct daemon *daemon);

/*
 * For an interface that comes or goes later. Close it also after a failure to open. After a mere
 * port_close(), opening uses the program that is still attached.
 */
int datapath_open_port(struct daemon *daemon, struct interface *interface);
void datapath_close_port(struct daemon *daemon, struct interface *interface);

/* Whether its port should be opened again, because its MTU or its queues have changed. */
bool datapath_is_outdated(const struct daemon *daemon, const struct interface *interface);

/* Whether someone has taken the XDP program off an interface that had it. */
bool datapath_is_detached(const struct daemon *daemon, const struct interface *interface);

/* How it works on an open port, in a few words, and as keys for the interface's statistics. */
struct datapath_text datapath_summarize(struct daemon *daemon, const struct interface *interface);
json_t *datapath_describe(struct daemon *daemon, const struct interface *interface);
