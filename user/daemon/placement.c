#include "daemon/placement.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "core/settings.h"

#define SEPARATORS ", \t"

static bool take_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end;
	return *cpu < CPU_SETSIZE;
}

static bool take_range(const char **text, cpu_set_t *cpus)
{
	unsigned long first;

	if (!take_cpu(text, &first))
		return false;

	unsigned long last = first;

	if (**text == '-') {
		++*text;
		if (!take_cpu(text, &last) || last < first)
			return false;
	}
	for (; first <= last; first++)
		CPU_SET(first, cpus);
	return !**text || strchr(SEPARATORS, **text);
}

int placement_parse_cpus(const char *text, cpu_set_t *cpus)
{
	const char *rest = text;
	cpu_set_t parsed;

	CPU_ZERO(&parsed);
	while (*(rest += strspn(rest, SEPARATORS))) {
		if (!take_range(&rest, &parsed))
			return FAIL(EINVAL,
				    "engine_cpus takes CPUs below %d, as in 2,4-7, not '%s'",
				    CPU_SETSIZE, text);
	}
	*cpus = parsed;
	return 0;
}

int placement_init(struct placement *placement, const cpu_set_t *cpus, uint32_t threads)
{
	*placement = (struct placement){
		.thread_count = threads ? threads : (uint32_t)MAX(CPU_COUNT(cpus), 1),
		.chosen = *cpus,
	};
	if (placement->thread_count > MAX_ENGINE_THREADS)
		return FAIL(
			EINVAL,
			"engine_cpus names %u CPUs, and there can be %d engine threads; name fewer",
			placement->thread_count, MAX_ENGINE_THREADS);
	if (CPU_COUNT(cpus) && sched_getaffinity(0, sizeof(cpu_set_t), &placement->allowed))
		return FAIL_ERRNO("cannot read the daemon's CPUs");
	return 0;
}

void placement_add_spare(struct placement *placement)
{
	cpu_set_t allowed;

	placement->has_spare = !CPU_COUNT(&placement->chosen) &&
			       !sched_getaffinity(0, sizeof(allowed), &allowed) &&
			       CPU_COUNT(&allowed) > 1;
	placement->thread_count += placement->has_spare;
}

void placement_keep_apart(pthread_t thread, int *avoided)
{
	int own = sched_getcpu();
	cpu_set_t cpus;

	if (own < 0 || own == *avoided || sched_getaffinity(0, sizeof(cpus), &cpus))
		return;
	*avoided = own;
	if (CPU_COUNT(&cpus) > 1)
		CPU_CLR((size_t)own, &cpus);
	pthread_setaffinity_np(thread, sizeof(cpus), &cpus);
}

int placement_cpu(const struct placement *placement, uint32_t place)
{
	uint32_t count = (uint32_t)CPU_COUNT(&placement->chosen);

	if (!count || place == PLACE_ANYWHERE)
		return -1;

	size_t cpu = 0;

	for (uint32_t before = place % count; !CPU_ISSET(cpu, &placement->chosen) || before--;)
		cpu++;
	return (int)cpu;
}

int placement_start(const struct placement *placement, uint32_t place, pthread_t *thread,
		    void *(*start)(void *argument), void *argument)
{
	int cpu = placement_cpu(placement, place);
	cpu_set_t cpus = placement->allowed;
	pthread_attr_t attributes;

	if (cpu >= 0) {
		CPU_ZERO(&cpus);
		CPU_SET((size_t)cpu, &cpus);
	}
	pthread_attr_init(&attributes);

	int error = CPU_COUNT(&cpus) ? pthread_attr_setaffinity_np(&attributes, sizeof(cpus), &cpus)
				     : 0;

	error = error ? error : pthread_create(thread, &attributes, start, argument);
	pthread_attr_destroy(&attributes);
	if (error == EINVAL && cpu >= 0)
		return FAIL(EINVAL,
			    "CPU %d is absent, offline or outside the daemon's cpuset; take it out "
			    "of engine_cpus",
			    cpu);
	return error ? FAIL(error, "cannot start a thread: %s", strerror(error)) : 0;
}
