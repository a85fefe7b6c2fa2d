/* The Python type of a block.
 *
 * An object is counted under the type that its stack made last, and checked when it is freed or
 * the thread makes another, by when its header has been written. PyRefTracer would tell as much
 * from 3.13, but there is only one, and tracemalloc takes it. */
#pragma once

#include "methods/heap/account.h"
#include "methods/heap/sites.h"

/* A stack that has made no object in so many tries makes something else, such as dict keys. */
enum { MOST_MISSES = 8 };

/* Moves on whenever the address of a recorded type may be reused. */
extern _Atomic uint32_t freed_type_count;

void types_install(void);
/* The block's shard is locked, which keeps other threads from freeing it. */
void types_identify(struct account *account, struct block *block);

static inline void types_check(struct account *account, struct block *block)
{
    const struct site *site = site_at(block->site);
    uintptr_t type = atomic_load_explicit(&site->type_address, memory_order_acquire);
    size_t offset = atomic_load_explicit(&site->type_offset, memory_order_relaxed);
    if (!type || site->type_generation != freed_type_count || offset + sizeof type > block->size ||
        *(uintptr_t *)(block->address + offset) != type)
        types_identify(account, block);
}
