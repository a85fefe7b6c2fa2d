/* A lock for a few instructions' work. Not for a signal handler; keep it in wiped-on-fork pages. */
#pragma once

#include "base/system.h"

typedef _Atomic bool brief_lock;

/* From glibc 2.32. Its own allocator takes no locks while this is set. */
extern char __libc_single_threaded __attribute__((weak));

/* Sleeps and does not yield, so that a real-time thread cannot starve the holder. */
static inline void lock_take(brief_lock *lock)
{
    if (&__libc_single_threaded && __libc_single_threaded)
        return;
    for (int attempt = 0; atomic_exchange_explicit(lock, true, memory_order_acquire); attempt++)
        if (attempt > 200)
            SYSCALL(SYS_nanosleep, (&(struct timespec){0, 1000}));
}

static inline void lock_release(brief_lock *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}
