/* The order of reads and writes between threads, where no atomic variable carries it. A processor
 * that keeps these orders by itself needs no instruction for them. docs/architecture.md has the
 * uses. */
#pragma once

#include "arch/arch.h"

#include <stdatomic.h>
#include <stdbool.h>

/* Reads that follow see memory as it is no earlier than those before did. */
static inline void finish_reads(void)
{
    atomic_thread_fence(memory_order_acquire);
}

/* Whoever sees a write that follows also sees those before. */
static inline void finish_writes(void)
{
    atomic_thread_fence(memory_order_release);
}

/* Reads that follow wait until all threads can see an atomic change that was just made. */
static inline void finish_exchange(void)
{
#ifndef EXCHANGES_ARE_FENCES
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* What a stand-in passes its call on to. The program came to the stand-in by a plain read of a
 * pointer, and a jump does not keep a later read from being done first. */
#define ORIGINAL(function) (finish_reads(), (function))

/* For a flag by which a thread says that it is using something that another may free. The flag is
 * plain, since its own thread tests it in the hottest paths. */
static inline void flag_lower(bool *is_using)
{
    __atomic_store_n(is_using, false, __ATOMIC_RELEASE);
}

static inline bool flag_is_up(const bool *is_using)
{
    return __atomic_load_n(is_using, __ATOMIC_ACQUIRE);
}
