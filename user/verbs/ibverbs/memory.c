/* Protection domains and memory regions. */
#include "verbs/ibverbs/memory.h"

#include <unistd.h>

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

#define REMOTE_CHANGES (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
/* Programs ask for MW_BIND whether or not they will bind a window. The others are hints. */
#define IGNORED_ACCESS (IBV_ACCESS_MW_BIND | IBV_ACCESS_HUGETLB | IBV_ACCESS_OPTIONAL_RANGE)
#define KNOWN_ACCESS                                                        \
	(IBV_ACCESS_LOCAL_WRITE | REMOTE_CHANGES | IBV_ACCESS_REMOTE_READ | \
	 IBV_ACCESS_ZERO_BASED | IGNORED_ACCESS)

struct mr_terms {
	struct ibv_pd *pd;
	void *address;
	size_t length;
	uint64_t iova;
	uint32_t access;
};

struct mr {
	struct ibv_mr ibv;
	struct object object;
	struct mroce_mr *mroce;
	struct mr_terms terms;
};

static struct mr *mr_of(struct ibv_mr *mr)
{
	return CONTAINER_OF(mr, struct mr, ibv);
}

static void release_pd(struct object *object)
{
	struct pd *pd = CONTAINER_OF(object, struct pd, object);

	if (pd->has_domain)
		ids_give_back(&object->context->session->domains, pd->ibv.handle);
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
	int error = session_enter(context);
	struct pd *pd = error ? NULL : OBJECT_CREATE(context, OBJECT_PD, struct pd, release_pd);

	if (!pd) {
		session_leave(__func__, error ? error : -ENOMEM);
		return NULL;
	}
	pd->ibv.context = context;
	pd->has_domain =
		ids_take(&session_of(context)->domains, MROCE_MAX_DOMAINS, &pd->ibv.handle);
	if (!pd->has_domain)
		error = FAIL(ENOMEM, "a process can have %d protection domains at most",
			     MROCE_MAX_DOMAINS);
	return object_leave(__func__, &pd->object, error) ? &pd->ibv : NULL;
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
	return object_destroy(__func__, &pd_of(pd)->object);
}

static int check_access(uint32_t access)
{
	if (access & IBV_ACCESS_ON_DEMAND)
		return FAIL(EOPNOTSUPP, "there is no on-demand paging; register the range itself");
	if (access & ~(uint32_t)KNOWN_ACCESS)
		return FAIL(EINVAL, "the access flags have an unknown bit");
	if (access & REMOTE_CHANGES && !(access & IBV_ACCESS_LOCAL_WRITE))
		return FAIL(EINVAL, "remote Writes and atomics need IBV_ACCESS_LOCAL_WRITE too");
	return 0;
}

static uint64_t translate_access(uint32_t access)
{
	return (access & IBV_ACCESS_LOCAL_WRITE ? 0u : MROCE_ACCESS_READ_ONLY) |
	       (access & IBV_ACCESS_REMOTE_WRITE ? MROCE_ACCESS_REMOTE_WRITE : 0u) |
	       (access & IBV_ACCESS_REMOTE_READ ? MROCE_ACCESS_REMOTE_READ : 0u) |
	       (access & IBV_ACCESS_REMOTE_ATOMIC ? MROCE_ACCESS_REMOTE_ATOMIC : 0u);
}

/* Said once, since a program can register at every transfer. */
static void tell_if_not_remapped(const struct mroce_mr *mr)
{
	static bool has_told;

	if (mroce_mr_mapped_length(mr) || mroce_mr_length(mr) < 2 * (size_t)getpagesize())
		return;
	if (!__atomic_exchange_n(&has_told, true, __ATOMIC_RELAXED) ||
	    report_is_switched_on(VERBS_VERBOSE))
		report_line(
			"%zu bytes at %p stay ordinary memory: they are not private and anonymous, "
			"overlap another region, or would pass the daemon's memory_limit",
			mroce_mr_length(mr), mroce_mr_address(mr));
}

/* Needs no lock, which matters because remapping copies the whole range. */
static int register_range(const struct mr_terms *terms, struct mroce_mr **mr)
{
	struct session *session = session_of(terms->pd->context);
	struct mroce_mr_options options = {
		.size = sizeof(options),
		.access = translate_access(terms->access),
		.flags = MROCE_MR_IOVA | (session->remaps ? MROCE_MR_REMAP : 0u),
		.domain = terms->pd->handle,
		.iova = terms->access & IBV_ACCESS_ZERO_BASED ? 0 : terms->iova,
	};
	int error = session_check(terms->pd->context);
	int cancel_state;

	error = error ? error : check_access(terms->access);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	error = error ? error
		      : from_mroce(mroce_mr_register(session->mroce, terms->address, terms->length,
						     &options, mr));
	if (!error && session->remaps)
		tell_if_not_remapped(*mr);
	pthread_setcancelstate(cancel_state, NULL);
	return error;
}

static void release_mr(struct object *object)
{
	struct mr *mr = CONTAINER_OF(object, struct mr, object);

	mroce_mr_deregister(mr->mroce);
	pd_of(mr->ibv.pd)->object.users--;
}

static void take_over(struct mr *mr, const struct mr_terms *terms, struct mroce_mr *registered)
{
	uint32_t key = mroce_mr_key(registered);

	mr->mroce = registered;
	mr->terms = *terms;
	mr->ibv = (struct ibv_mr){
		terms->pd->context, terms->pd, terms->address, terms->length, key, key, key};
	pd_of(terms->pd)->object.users++;
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
				unsigned int access)
{
	struct mr_terms terms = {pd, addr, length, iova, access};
	struct mroce_mr *registered = NULL;

	if (report("ibv_reg_mr", register_range(&terms, &registered)))
		return NULL;
	mroce_verbs_lock();

	struct mr *mr = OBJECT_CREATE(pd->context, OBJECT_MR, struct mr, release_mr);

	if (mr)
		take_over(mr, &terms, registered);
	else
		mroce_mr_deregister(registered);
	session_leave("ibv_reg_mr", mr ? 0 : -ENOMEM);
	return mr ? &mr->ibv : NULL;
}

struct ibv_mr *ibv_reg_mr_iova(struct ibv_pd *pd, void *addr, size_t length, uint64_t iova,
			       int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, iova, (unsigned int)access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *addr, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, addr, length, (uintptr_t)addr, (unsigned int)access);
}

static int change_terms(struct mr_terms *terms, int flags, const struct mr_terms *given)
{
	if (!flags || flags & ~IBV_REREG_MR_FLAGS_SUPPORTED)
		return FAIL(EINVAL, "the flags are empty, or have an unknown bit");
	if (flags & IBV_REREG_MR_CHANGE_TRANSLATION)
		*terms = (struct mr_terms){terms->pd, given->address, given->length, given->iova,
					   terms->access};
	if (flags & IBV_REREG_MR_CHANGE_ACCESS)
		terms->access = given->access;
	if (!(flags & IBV_REREG_MR_CHANGE_PD))
		return 0;
	if (!given->pd || given->pd->context != terms->pd->context)
		return FAIL(EINVAL,
			    "the protection domain is missing, or is another ibv_context's");
	terms->pd = given->pd;
	return 0;
}

/* The region gets new keys. After a failure it is as it was. */
int ibv_rereg_mr(struct ibv_mr *mr, int flags, struct ibv_pd *pd, void *addr, size_t length,
		 int access)
{
	struct mr *self = mr_of(mr);
	struct mr_terms terms = self->terms;
	struct mroce_mr *registered = NULL;
	int error = change_terms(
		&terms, flags,
		&(struct mr_terms){pd, addr, length, (uintptr_t)addr, (uint32_t)access});

	if (report(__func__, error ? error : register_range(&terms, &registered)))
		return IBV_REREG_MR_ERR_INPUT;
	mroce_verbs_lock();
	release_mr(&self->object);
	take_over(self, &terms, registered);
	/* Its domain may be newer than it is. */
	LIST_REMOVE(&self->object, link);
	LIST_INSERT_HEAD(&self->object.context->objects, &self->object, link);
	mroce_verbs_unlock();
	return 0;
}

int ibv_dereg_mr(struct ibv_mr *mr)
{
	return object_destroy(__func__, &mr_of(mr)->object);
}
