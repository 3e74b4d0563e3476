#include "verbs/ibverbs/members.h"

#include "verbs/ibverbs/qp.h"

int members_add(struct members *members, struct member *member, uint32_t qp_num)
{
	member->qp_num = qp_num;
	pthread_mutex_lock(&members->lock);
	int error = registry_add(&members->by_qp_num, &member->qp_num);
	pthread_mutex_unlock(&members->lock);

	if (error)
		member->qp_num = 0;
	return error;
}

void members_remove(struct members *members, struct member *member)
{
	if (!member->qp_num)
		return;
	pthread_mutex_lock(&members->lock);
	registry_remove(&members->by_qp_num, &member->qp_num);
	members->latest = NULL;
	pthread_mutex_unlock(&members->lock);
}

/* A failed request completes even if it was not signalled, and a reset starts the count afresh. */
static void free_places(struct member *member, uint32_t count)
{
	uint32_t before = __atomic_load_n(&member->unpolled, __ATOMIC_RELAXED);

	while (count &&
	       !__atomic_compare_exchange_n(&member->unpolled, &before, before - MIN(before, count),
					    true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		continue;
}

static struct member *find(struct members *members, uint32_t qp_num)
{
	if (!members->latest || members->latest->qp_num != qp_num) {
		uint64_t *key = registry_find(&members->by_qp_num, qp_num);

		members->latest = key ? CONTAINER_OF(key, struct member, qp_num) : NULL;
	}
	return members->latest;
}

uint32_t members_sift(struct members *members, struct mroce_completion *completions, uint32_t count)
{
	uint32_t kept = 0;

	pthread_mutex_lock(&members->lock);
	for (const struct mroce_completion *each = completions; each < completions + count;
	     each++) {
		struct member *member = find(members, make_qp_num(each->qp_number, each->tag));

		if (!member)
			continue;
		free_places(member, each->opcode < MROCE_OP_RECEIVE);
		completions[kept++] = *each;
	}
	pthread_mutex_unlock(&members->lock);
	return kept;
}

static bool is_signalled(const struct mroce_send_request *request)
{
	return !(request->flags & MROCE_REQUEST_UNSIGNALLED);
}

static uint32_t count_signalled(const struct mroce_send_request *requests, uint32_t count)
{
	uint32_t signalled = 0;

	for (uint32_t i = 0; i < count; i++)
		signalled += is_signalled(&requests[i]);
	return signalled;
}

int member_post(struct member *member, uint32_t depth, struct mroce_tag *tag,
		const struct mroce_send_request *requests, uint32_t count)
{
	uint32_t wanted = count_signalled(requests, count);
	uint32_t places = __atomic_add_fetch(&member->unpolled, wanted, __ATOMIC_RELAXED);
	uint32_t fitting = count;

	while (fitting && wanted &&
	       (places > depth || requests[fitting - 1].flags & MROCE_REQUEST_LINKED))
		places -= is_signalled(&requests[--fitting]);

	int result = fitting ? from_mroce(mroce_tag_post_send(tag, requests, fitting)) : -EAGAIN;
	uint32_t taken = (uint32_t)MAX(result, 0);

	free_places(member, count_signalled(requests + taken, count - taken));
	return result;
}
