/* The control target: two clients' requests, sound or not, against the daemon's handlers. */
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "rig/rig.h"
#include "rig/user.h"

static void step_request(struct input *body)
{
	struct user *user = pick_user(body);

	user_request(user, input_below(body, MRC_REQUEST_TYPES + 1), body);
}

/* The requests that tie objects together and take them apart get a larger share. */
static void step_add_tag(struct input *body)
{
	user_request(pick_user(body), MRC_REQUEST_TAG_CREATE, body);
}

static void step_destroy(struct input *body)
{
	user_request(pick_user(body), MRC_REQUEST_DESTROY, body);
}

static void step_modify(struct input *body)
{
	static const uint32_t types[] = {
		MRC_REQUEST_TAG_DESTROY,  MRC_REQUEST_TAG_FLUSH, MRC_REQUEST_TAG_SEQUENCE,
		MRC_REQUEST_QP_CONFIGURE, MRC_REQUEST_QP_FLUSH,	 MRC_REQUEST_QP_RESET,
	};
	struct user *user = pick_user(body);

	user_request(user, INPUT_PICK(body, types), body);
}

/*
 * A request of a wrong length or version, or with other descriptors or bytes than it should have.
 */
static void step_garble(struct input *body)
{
	struct user *user = pick_user(body);
	uint32_t type = input_below(body, MRC_REQUEST_TYPES);
	struct letter letter;

	letter_write(&letter, user, type, &(struct input){body->bytes, 0});
	letter.length = input_near(body, letter.length) % (offsetof(struct letter, length) + 1);
	letter.request.version = (uint32_t)input_near(body, MRC_CONTROL_VERSION);
	if (input_is_odd(body)) {
		descriptors_close(&letter.descriptors);
		for (uint32_t count = input_below(body, CHANNEL_MAX_DESCRIPTORS + 1); count;
		     count--)
			letter.descriptors.fd[letter.descriptors.count++] = eventfd(0, EFD_CLOEXEC);
	}
	while (body->left) {
		uint32_t at = input_u16(body) % sizeof(letter.request);

		((uint8_t *)&letter.request)[at] ^= input_byte(body);
	}
	user_call(user, &letter);
}

/* Sends requests, reads no response, and goes: before the daemon has seen them, or after. */
static void step_desert(struct input *body)
{
	struct user *user = pick_user(body);
	uint8_t options = input_byte(body);
	struct letter letter;

	if (options & 1)
		shutdown(user->fd, SHUT_RD);
	for (uint32_t count = input_below(body, 4); count; count--) {
		letter_write(&letter, user, input_below(body, MRC_REQUEST_TYPES), body);
		user_send(user, &letter);
	}
	if (options & 2)
		rig_settle();
	user_hang_up(user);
}

static void step_dial(struct input *body)
{
	user_dial(pick_user(body));
}

/* Stops waiting for a connection or an echo. */
static void step_give_up(struct input *body)
{
	struct user *user = pick_user(body);

	if (user->channel_count)
		close_fd(&user->channels[input_below(body, user->channel_count)].fd);
}

/* The two requests that connect the users' latest QPs, so that a mutation need not find both. */
static void step_pair(struct input *body)
{
	struct user *user = pick_user(body);
	bool is_by_hand = input_byte(body) & 1;

	user_request(user, is_by_hand ? MRC_REQUEST_QP_ATTACH : MRC_REQUEST_QP_CONNECT, body);
	user_request(&users[user == users],
		     is_by_hand ? MRC_REQUEST_QP_ATTACH : MRC_REQUEST_QP_ACCEPT, body);
}

int LLVMFuzzerInitialize(int *argc UNUSED, char ***argv UNUSED)
{
	rig_open();
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* The kept inputs name steps by their place here. */
	static step_fn *const steps[] = {
		step_request,  step_pair,    step_post_send, step_post_receive, step_read,
		step_scribble, step_wait,    step_hold,	     step_garble,	step_desert,
		step_dial,     step_furnish, step_give_up,   step_request,	step_add_tag,
		step_destroy,  step_modify,
	};

	rig_begin();
	users_begin();
	for (uint32_t i = 0; i < USERS; i++)
		user_furnish(&users[i]);
	input_run(&(struct input){data, size}, steps, ARRAY_LENGTH(steps), rig_settle);
	for (uint32_t i = 0; i < USERS; i++)
		user_read(&users[i]);
	users_hang_up();
	rig_release();
	rig_end();
	return 0;
}
