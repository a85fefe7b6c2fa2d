/* A site is a stack and a type, under a number that is small enough to keep with every block. */
#pragma once

#include "agent/capture/thread.h"

struct site {
    uint64_t stack;
    uint32_t type, next_in_bucket;
    uint32_t
        origin; /* tells apart the interpreter's ways to make an object, which the stack omits */

    /* For Python's object allocator: the site of the type that this stack made last, or 0. */
    _Atomic uint32_t expected;
    _Atomic uint8_t misses;
    /* For a Python type: where its objects name it, and when that was last known to hold. */
    _Atomic uint8_t type_offset;
    _Atomic uint32_t type_generation;
    _Atomic uintptr_t type_address;
};

enum { SITE_CHUNK = 1 << 14 };
extern struct site *_Atomic site_chunks[];

static inline struct site *site_at(uint32_t number)
{
    return &atomic_load_explicit(&site_chunks[number / SITE_CHUNK],
                                 memory_order_relaxed)[number % SITE_CHUNK];
}

/* Both return 0, and count a loss, if there is no room for another. */
uint32_t site_of(uint64_t stack, uint32_t type, uint32_t origin);
uint32_t site_here(enum allocator allocator, const struct frame_link *frame);
