/* Small objects, in 14 bytes each and with no search.
 *
 * Python's allocators fill each pool with blocks of one size, so a block's place in its pool is its
 * place in an array. A block that does not keep its pool's step goes to the other table. */
#pragma once

#include "methods/heap/block.h"

enum { POOL_BYTES = 16 << 10, GRAIN = 16, LARGEST_SMALL_BLOCK = 512, SMALL_SIZE_BITS = 10 };
enum { POOLS_IN_REGION = 1 << 18, STEP_FRACTION_BITS = 16 };

struct __attribute__((packed)) small_slot {
    uint64_t site_size_and_context; /* 0 if it is empty */
    uint32_t birth_low;
    uint16_t birth_high;
};

struct pool {
    struct small_slot *slots;
    uint16_t count;
    uint16_t fraction;   /* 2^STEP_FRACTION_BITS over `step`, less 1, which spares a division */
    uint8_t step, phase; /* In grains. Blocks start at `phase` plus a multiple of `step`. */
    brief_lock lock;
};

extern struct pool *_Atomic *pool_regions;

/* Or empties the table. */
bool small_blocks_create(void);
void small_blocks_forget(void);
struct pool *pool_create(uintptr_t address);
/* For a locked pool that is empty. Returns false if there is no memory. */
bool pool_set_step(struct pool *pool, uintptr_t address, size_t step);
void small_blocks_each(void (*visit)(const struct block *, void *), void *argument);

HOT struct pool *pool_find(uintptr_t address)
{
    uintptr_t number = lowest_bits(address, USER_ADDRESS_BITS) / POOL_BYTES;
    struct pool *pools =
        atomic_load_explicit(&pool_regions[number / POOLS_IN_REGION], memory_order_acquire);
    return pools ? &pools[number % POOLS_IN_REGION] : NULL;
}

HOT size_t pool_index(const struct pool *pool, uintptr_t address)
{
    return address % POOL_BYTES / GRAIN * (pool->fraction + 2u) >> STEP_FRACTION_BITS;
}

/* NULL if no block of that pool can start there. The pool is locked, and has slots. */
HOT struct small_slot *pool_slot(const struct pool *pool, uintptr_t address)
{
    size_t offset = address % POOL_BYTES, index = pool_index(pool, address);
    return (index * pool->step + pool->phase) * GRAIN == offset ? &pool->slots[index] : NULL;
}

HOT struct block small_slot_read(const struct small_slot *slot, uintptr_t address)
{
    uint64_t word = slot->site_size_and_context;
    return (struct block){.address = address,
                          .site = (uint32_t)lowest_bits(word, SITE_BITS),
                          .size = lowest_bits(word >> SITE_BITS, SMALL_SIZE_BITS),
                          .context = (uint32_t)(word >> (SITE_BITS + SMALL_SIZE_BITS)),
                          .birth = join_halves(slot->birth_high, slot->birth_low)};
}

HOT void small_slot_write(struct small_slot *slot, const struct block *block)
{
    slot->site_size_and_context =
        pack(block->site, SITE_BITS, pack(block->size, SMALL_SIZE_BITS, block->context));
    slot->birth_low = (uint32_t)block->birth;
    slot->birth_high = (uint16_t)upper_half(block->birth);
}
