#include "daemon/husk.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#include "io/wary.h"

struct husk {
	LIST_ENTRY(husk) link;
	struct daemon *daemon;
	struct watch watch;
	struct bill bill;
};

/* The kernel still counts one byte of the last message while it tells of the room. */
bool socket_has_unread(int fd)
{
	int bytes = 0;

	return !ioctl(fd, SIOCOUTQ, &bytes) && bytes > 1;
}

static void destroy(struct husk *husk)
{
	loop_forget(&husk->daemon->loop, &husk->watch);
	wary_close_passed(husk->watch.fd, husk->bill.user->uid);
	bill_close(&husk->bill);
	LIST_REMOVE(husk, link);
	free(husk);
}

static void on_room(struct watch *watch, uint32_t events UNUSED)
{
	if (!socket_has_unread(watch->fd))
		destroy(CONTAINER_OF(watch, struct husk, watch));
}

void husk_keep(struct daemon *daemon, int fd, struct bill *bill)
{
	struct husk *husk = socket_has_unread(fd) ? malloc(sizeof(*husk)) : NULL;

	if (!husk)
		return;
	*husk = (struct husk){
		.daemon = daemon, .watch = {fcntl(fd, F_DUPFD_CLOEXEC, 0), on_room}, .bill = *bill};
	*bill = (struct bill){0};
	LIST_INSERT_HEAD(&daemon->husks, husk, link);
	if (loop_add(&daemon->loop, &husk->watch, EPOLLOUT | EPOLLET))
		destroy(husk);
}

void husks_close(struct daemon *daemon)
{
	for (struct husk *husk = LIST_FIRST(&daemon->husks), *next; husk; husk = next) {
		next = LIST_NEXT(husk, link);
		destroy(husk);
	}
}
