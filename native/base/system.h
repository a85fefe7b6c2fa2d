/* System calls that are safe in a signal handler. A failure is a negative errno. */
#pragma once

#include "arch/arch.h"
#include "base/hash.h"

#include <stdatomic.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
/* The other TLS models may call malloc on a thread's first access. */
#define THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))
#define HOT static inline __attribute__((always_inline))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#define SYSCALL_PADDED(number, a, b, c, d, e, f, ...) \
    raw_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))
#define SYSCALL(...) SYSCALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

enum { KERNEL_SIGSET_BYTES = 8 };
/* Newer than some headers, and the same on every processor. */
enum { CLONE3_CALL = 435 };

static inline void *mapping_or_null(long result)
{
    return result < 0 ? NULL : (void *)result;
}

static inline uint64_t nanoseconds(struct timespec time)
{
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

/* Every processor's pages are at least this large, and a multiple of it. */
enum { SMALLEST_PAGE = 4096 };
/* Tables pack an address of the program's into this many bits. */
enum { ADDRESS_BITS = 48 };
_Static_assert((int)USER_ADDRESS_BITS <= ADDRESS_BITS, "an address fits");

size_t page_bytes(void);

static inline uintptr_t page_floor(uintptr_t address)
{
    return address & ~(page_bytes() - 1);
}

static inline uintptr_t page_ceiling(uintptr_t address)
{
    return page_floor(address + page_bytes() - 1);
}

/* The monotonic clock, read without entering the kernel. */
uint64_t now(void);
void find_clock(void);

extern int (*read_clock)(clockid_t, struct timespec *);

/* Takes the counter or the monotonic clock for ticks(). All processes of a recording choose alike.
 */
void ticks_choose(bool may_use_counter);
/* Before a thread makes it a fault to read the counter, which the C library's clock does too. */
void ticks_give_up_counter(void);

extern bool ticks_are_from_clock __attribute__((visibility("hidden")));
__attribute__((cold)) uint64_t ticks_from_clock(void);

/* A quick clock of constant but unknown rate, the same on every processor. */
HOT uint64_t ticks(void)
{
    return __builtin_expect(ticks_are_from_clock, 0) ? ticks_from_clock() : read_counter();
}

/* By how much it may move at once. A reading of the monotonic clock takes longer than its step. */
HOT uint64_t ticks_step(void)
{
    return __builtin_expect(ticks_are_from_clock, 0) ? 1 : counter_step();
}

/* A number that changes at each of the kernel's ticks, and is cheaper to read than any clock. */
static inline long coarse_moment(void)
{
    struct timespec time;
    read_clock(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_nsec + time.tv_sec;
}

/* The first two advance a whole kernel tick at a time; the last is exact. */
enum cpu_clock { TICKS_ALL = 0, TICKS_USER = 1, CPU_EXACT = 2 };

static inline int thread_clock(int tid, enum cpu_clock clock)
{
    enum { PER_THREAD = 4 };
    return (int)(~(unsigned)tid << 3 | PER_THREAD | clock);
}

/* The CPU time of a thread of this process (0 for the caller), or 0 if it has ended. */
static inline uint64_t thread_cpu_time(int tid, enum cpu_clock clock)
{
    struct timespec time = {0};
    SYSCALL(SYS_clock_gettime, thread_clock(tid, clock), &time);
    return nanoseconds(time);
}

void run_in_forked_children(void (*routine)(void));
