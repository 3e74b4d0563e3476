#include "system.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <time.h>

#include "../support/input.h"

#define MAX_THREADS 1024
/* Past a file's end, so that the daemon faults if it strays from a client's memory. */
#define GUARD_BYTES (64 * KIB)

/* fuzz.mk sends the product's calls here. */
__typeof__(clock_gettime) system_clock_gettime;
__typeof__(epoll_pwait2) system_epoll_pwait2;
__typeof__(mmap) system_mmap;
__typeof__(munmap) system_munmap;
__typeof__(pthread_create) system_pthread_create;
__typeof__(pthread_detach) system_pthread_detach;
uint32_t system_arc4random(void);
void system_arc4random_buf(void *bytes, size_t length);
bool __wrap_procmem_is_genuine(int fd);

struct system fake;

static struct thread {
	void *(*run)(void *argument);
	void *argument;
} threads[MAX_THREADS];
static uint32_t thread_count;

int system_clock_gettime(clockid_t id UNUSED, struct timespec *now)
{
	*now = (struct timespec){(time_t)(fake.now / SECOND), (long)(fake.now % SECOND)};
	return 0;
}

int system_epoll_pwait2(int fd, struct epoll_event *events, int capacity,
			const struct timespec *timeout UNUSED, const sigset_t *signals UNUSED)
{
	int count = epoll_wait(fd, events, capacity, 0);

	fake.had_event = count;
	return count;
}

void *system_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	void *memory = mmap(address, length + GUARD_BYTES, protection, flags, fd, offset);

	fake.mappings += memory != MAP_FAILED && fd >= 0;
	return memory;
}

/* A daemon that is running unmaps nothing but files. */
int system_munmap(void *address, size_t length)
{
	fake.mappings--;
	return munmap(address, length + GUARD_BYTES);
}

int system_pthread_create(pthread_t *thread, const pthread_attr_t *attributes UNUSED,
			  void *(*run)(void *argument), void *argument)
{
	CHECK(thread_count < MAX_THREADS);
	*thread = 0;
	if (!fake.drops_threads)
		threads[thread_count++] = (struct thread){run, argument};
	return 0;
}

int system_pthread_detach(pthread_t thread UNUSED)
{
	return 0;
}

bool system_run_threads(void)
{
	bool had_any = thread_count;

	for (uint32_t i = 0; i < thread_count; i++) {
		threads[i].run(threads[i].argument);
		threads[i].argument = NULL;
	}
	thread_count = 0;
	return had_any;
}

uint32_t system_arc4random(void)
{
	fake.random = fake.random * 6364136223846793005u + 1442695040888963407u;
	return (uint32_t)(fake.random >> 32);
}

void system_arc4random_buf(void *bytes, size_t length)
{
	for (size_t i = 0; i < length; i++)
		((uint8_t *)bytes)[i] = (uint8_t)system_arc4random();
}

/* A sealed file stands for a client's /proc/self/mem, which here would be the fuzzer's own. */
bool __wrap_procmem_is_genuine(int fd)
{
	return fcntl(fd, F_GET_SEALS) == F_SEAL_GROW;
}
