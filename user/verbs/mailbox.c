#include "verbs/mailbox.h"

#include <sys/eventfd.h>
#include <sys/uio.h>

#include "base/channel.h"
#include "base/error.h"
#include "verbs/bridge.h"

/* The descriptor counts the letters, less those that a reader has woken for. */
int mailbox_open(struct mailbox *mailbox)
{
	TAILQ_INIT(&mailbox->letters);
	mailbox->fd = eventfd(0, EFD_CLOEXEC | EFD_SEMAPHORE);
	return mailbox->fd < 0 ? FAIL_ERRNO("cannot make an eventfd") : 0;
}

void mailbox_close(struct mailbox *mailbox)
{
	close_fd(&mailbox->fd);
}

void mailbox_put(struct mailbox *mailbox, struct letter *letter)
{
	TAILQ_INSERT_TAIL(&mailbox->letters, letter, link);
	eventfd_write(mailbox->fd, 1);
}

void mailbox_remove(struct mailbox *mailbox, struct letter *letter)
{
	eventfd_t count;

	TAILQ_REMOVE(&mailbox->letters, letter, link);
	/* This finds nothing if a reader has woken for it, who then waits again. */
	preadv2(mailbox->fd, &(struct iovec){&count, sizeof(count)}, 1, -1, RWF_NOWAIT);
}

int mailbox_take(struct mailbox *mailbox, struct letter **letter)
{
	for (eventfd_t count; !eventfd_read(mailbox->fd, &count);) {
		mroce_verbs_lock();
		*letter = TAILQ_FIRST(&mailbox->letters);
		if (*letter) {
			TAILQ_REMOVE(&mailbox->letters, *letter, link);
			return 0;
		}
		mroce_verbs_unlock();
	}
	return error_negate(errno);
}
