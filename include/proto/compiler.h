/* What lets one source build for BPF and for the host: linkage, byte order and atomics. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MRC_INLINE static inline __attribute__((always_inline, unused))

#ifdef __bpf__
#define MRC_IN_KERNEL 1
/*
 * A step is a global BPF function, which the verifier checks once and not at every call. It takes
 * at most five arguments, returns an int, and must test each pointer with MRC_MISSING. Steps nest
 * at most eight deep. Being weak keeps clang from dropping an argument that looks unused.
 */
#define MRC_STEP __attribute__((noinline, weak))
/* Hides a value from clang, so that the register the verifier saw checked is the one used. */
#define MRC_OPAQUE(value) __asm__ volatile("" : "+r"(value))
#else
#define MRC_IN_KERNEL 0
#define MRC_STEP static inline __attribute__((unused))
#define MRC_OPAQUE(value) ((void)0)
#endif

/* True for a null pointer that only the verifier believes possible. */
#define MRC_MISSING(pointer) (MRC_IN_KERNEL && !(pointer))

#define MRC_CACHE_LINE 64

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "mroce supports little-endian machines only"
#endif

/* Big-endian wire fields. The conversions are their own inverses. */
typedef uint16_t mrc_be16;
typedef uint32_t mrc_be32;
#define mrc_swap16(value) __builtin_bswap16(value)
#define mrc_swap32(value) __builtin_bswap32(value)

MRC_INLINE uint32_t mrc_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

MRC_INLINE uint32_t mrc_max(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

/*
 * Atomics, on 32- and 64-bit words. Every read-modify-write is a full barrier. BPF has no acquire
 * or release before Linux 6.15, so a weakly ordered machine pays for a read-modify-write there.
 */
#ifdef __bpf__
#define mrc_barrier() __asm__ volatile("" ::: "memory")
#define mrc_peek(word) (*(volatile __typeof__(*(word)) *)(word))
#define mrc_exchange(word, value) __sync_lock_test_and_set(word, value)
/* Clang emits the unordered instruction unless the result is used. */
#define mrc_fetch_add(word, value)                                            \
	({                                                                    \
		__typeof__(*(word)) old_ = __sync_fetch_and_add(word, value); \
		MRC_OPAQUE(old_);                                             \
		old_;                                                         \
	})
#ifdef MRC_TOTAL_STORE_ORDER
#define mrc_load(word)                                       \
	({                                                   \
		__typeof__(*(word)) value_ = mrc_peek(word); \
		mrc_barrier();                               \
		value_;                                      \
	})
#define mrc_store(word, value)            \
	do {                              \
		mrc_barrier();            \
		mrc_peek(word) = (value); \
	} while (0)
#else
#define mrc_load(word) mrc_fetch_add(word, 0)
#define mrc_store(word, value) ((void)mrc_exchange(word, value))
#endif
#else
#define mrc_peek(word) __atomic_load_n(word, __ATOMIC_RELAXED)
#define mrc_exchange(word, value) __atomic_exchange_n(word, value, __ATOMIC_SEQ_CST)
#define mrc_fetch_add(word, value) __sync_fetch_and_add(word, value)
#define mrc_load(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define mrc_store(word, value) __atomic_store_n(word, value, __ATOMIC_RELEASE)
#endif
#define mrc_fetch_or(word, value) __sync_fetch_and_or(word, value)
#define mrc_fetch_and(word, value) __sync_fetch_and_and(word, value)
#define mrc_compare_swap(word, expected, value) __sync_val_compare_and_swap(word, expected, value)

/*
 * A try-lock that counts: it is odd while held, so a reader that never takes it can tell whether
 * its copy is whole.
 */
MRC_INLINE bool mrc_try_lock(uint32_t *lock)
{
	uint32_t seen = mrc_peek(lock) & ~1u;

	return mrc_compare_swap(lock, seen, seen + 1) == seen;
}

MRC_INLINE void mrc_unlock(uint32_t *lock)
{
	mrc_store(lock, mrc_peek(lock) + 1);
}
