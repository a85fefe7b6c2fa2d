/* Tells nearly every free that its block was not sampled, by a hash of the address. */
#pragma once

#include "base/system.h"

#include <stdbool.h>

enum { FILTER_BITS = 17, BLOCK_ALIGNMENT_BITS = 4, FILTER_WORD_BITS = 64 };

/* A bit for each hash, so that it stays in the processor's nearest cache. */
extern _Atomic uint64_t heap_filter[];
/* With a mask of 0, the one bit tells whether frees are recorded at all. */
extern uintptr_t heap_filter_mask;

HOT uintptr_t filter_hash(uintptr_t address)
{
    /* Blocks are aligned, so the lowest bits say nothing. Those above the hash are folded in. */
    uintptr_t number = address >> BLOCK_ALIGNMENT_BITS;
    return (number ^ number >> FILTER_BITS) & heap_filter_mask;
}

HOT bool heap_may_hold(void *address)
{
    uintptr_t hash = filter_hash((uintptr_t)address);
    uint64_t word =
        atomic_load_explicit(&heap_filter[hash / FILTER_WORD_BITS], memory_order_relaxed);
    return __builtin_expect(word >> hash % FILTER_WORD_BITS & 1, 0);
}

/* For a process whose blocks are sampled. */
bool filter_begin(void);
void filter_pass_all(bool is_passing);

/* The step is 1 for a sampled block that comes, and -1 for one that goes. */
void filter_count(uintptr_t address, int step);
