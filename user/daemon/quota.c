#include "daemon/quota.h"

#include <stdlib.h>

#include "base/error.h"

#define DESCRIBE(NAME, key, noun, setting) [RESOURCE_##NAME] = {#key, noun, #setting},
static const struct {
	const char *key;
	const char *noun;
	const char *setting;
} resources[RESOURCE_COUNT] = {RESOURCES(DESCRIBE)};

static uint64_t share_of(uint64_t whole, const struct settings *settings)
{
	return whole / FRACTION_ONE * settings->user_share +
	       whole % FRACTION_ONE * settings->user_share / FRACTION_ONE;
}

void quotas_init(struct quotas *quotas, struct settings *settings,
		 const uint64_t capacity[RESOURCE_COUNT])
{
	*quotas = (struct quotas){0};
	for (uint32_t i = 0; i < RESOURCE_COUNT; i++) {
		quotas->capacity[i] = capacity[i];
		quotas->limit[i] = share_of(capacity[i], settings);
	}
	if (!settings->user_memory_limit)
		settings->user_memory_limit =
			share_of(settings->memory_limit, settings) / KIB * KIB;
	quotas->limit[RESOURCE_MEMORY] = settings->user_memory_limit;
	quotas->limit[RESOURCE_QPS] = settings->user_qp_limit;
	quotas->limit[RESOURCE_CONNECTIONS] = settings->user_connection_limit;
	quotas->limit[RESOURCE_CONTEXTS] = settings->user_context_limit;
}

static json_t *describe_amounts(const uint64_t amounts[RESOURCE_COUNT])
{
	json_t *object = json_object();

	for (uint32_t i = 0; i < RESOURCE_COUNT; i++)
		json_object_set_new(object, resources[i].key, json_integer((json_int_t)amounts[i]));
	return object;
}

json_t *quotas_describe(const struct quotas *quotas, uid_t viewer)
{
	json_t *users = json_array();
	const struct tenant *user;

	LIST_FOREACH(user, &quotas->users, link) {
		if (!viewer || viewer == user->uid)
			json_array_append_new(users,
					      json_pack("{s:I, s:o}", "uid", (json_int_t)user->uid,
							"in_use", describe_amounts(user->used)));
	}
	return json_pack("{s:o, s:o}", "user_limits", describe_amounts(quotas->limit), "users",
			 users);
}

uint64_t user_room(const struct tenant *user, enum resource resource)
{
	const struct quotas *quotas = user->quotas;

	return MIN(quotas->limit[resource] - user->used[resource],
		   quotas->capacity[resource] - quotas->used[resource]);
}

void bill_open(struct bill *bill, struct tenant *user)
{
	*bill = (struct bill){.user = user};
	user->bills++;
}

int bill_open_for(struct bill *bill, struct quotas *quotas, uid_t uid)
{
	struct tenant *user;

	LIST_FOREACH(user, &quotas->users, link) {
		if (user->uid == uid)
			break;
	}
	if (!user) {
		user = malloc(sizeof(*user));
		if (!user)
			return FAIL(ENOMEM, "the daemon is out of memory");
		*user = (struct tenant){.quotas = quotas, .uid = uid};
		LIST_INSERT_HEAD(&quotas->users, user, link);
	}
	bill_open(bill, user);
	return 0;
}

static struct quantity_text format(enum resource resource, uint64_t amount)
{
	return resource == RESOURCE_MEMORY ? quantity_format(QUANTITY_BYTES, amount / KIB * KIB)
					   : quantity_format(QUANTITY_COUNT, amount);
}

static int refuse(const struct tenant *user, enum resource resource, uint64_t amount)
{
	struct quotas *quotas = user->quotas;
	const char *noun = resources[resource].noun;
	const char *hint = resource == RESOURCE_DESCRIPTORS ? ", or mroced's ulimit -n" : "";
	int code = resource == RESOURCE_MEMORY ? ENOMEM : ENOSPC;

	quotas->refusals++;
	if (amount <= quotas->limit[resource] - user->used[resource])
		return FAIL(code, "all users together hold the limit of %s %s; free some%s",
			    format(resource, quotas->capacity[resource]).text, noun,
			    *hint ? ", or raise mroced's ulimit -n" : "");
	return FAIL(code,
		    "user %u may hold %s %s, has %s and asks for %s more; free some, or raise %s%s",
		    user->uid, format(resource, quotas->limit[resource]).text, noun,
		    format(resource, user->used[resource]).text, format(resource, amount).text,
		    resources[resource].setting, hint);
}

int bill_charge(struct bill *bill, enum resource resource, uint64_t amount)
{
	if (amount > user_room(bill->user, resource))
		return refuse(bill->user, resource, amount);
	bill->amount[resource] += amount;
	bill->user->used[resource] += amount;
	bill->user->quotas->used[resource] += amount;
	return 0;
}

void bill_refund(struct bill *bill, enum resource resource, uint64_t amount)
{
	bill->amount[resource] -= amount;
	bill->user->used[resource] -= amount;
	bill->user->quotas->used[resource] -= amount;
}

void bill_close(struct bill *bill)
{
	struct tenant *user = bill->user;

	if (!user)
		return;
	for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
		bill_refund(bill, resource, bill->amount[resource]);
	bill->user = NULL;
	if (--user->bills)
		return;
	LIST_REMOVE(user, link);
	free(user);
}
