/* The live blocks of the heap, by address, in whichever table. A forked child starts with none. */
#pragma once

#include "methods/heap/small_blocks.h"
#include "methods/heap/wide_blocks.h"

/* A block's slot, locked. No other thread can free the block meanwhile. */
struct hold {
    struct pool *pool;
    struct small_slot *small;
    struct shard *shard;
    struct wide_slot *wide;
};

/* Or empties the tables. */
bool blocks_create(void);

/* Frees them. No thread may be using them. */
void blocks_forget(void);

/* For a pool that has had blocks. */
HOT bool blocks_hold_small(struct pool *pool, uintptr_t address, struct hold *hold,
                           struct block *block)
{
    lock_take(&pool->lock);
    struct small_slot *slot = pool_slot(pool, address);
    if (__builtin_expect(!slot || !slot->site_size_and_context, 0)) {
        lock_release(&pool->lock);
        return false;
    }
    *hold = (struct hold){.pool = pool, .small = slot};
    *block = small_slot_read(slot, address);
    return true;
}

/* Only Python's allocators have small blocks. */
HOT bool blocks_hold(uintptr_t address, bool may_be_small, struct hold *hold, struct block *block)
{
    struct pool *pool = may_be_small ? pool_find(address) : NULL;
    if (pool && pool->count && blocks_hold_small(pool, address, hold, block))
        return true;
    struct shard *shard = shard_lock(address);
    *hold = (struct hold){.shard = shard, .wide = shard_find(shard, address)};
    if (hold->wide)
        *block = wide_slot_read(hold->wide);
    else
        lock_release(&shard->lock);
    return hold->wide != NULL;
}

HOT void hold_release(const struct hold *hold)
{
    lock_release(hold->pool ? &hold->pool->lock : &hold->shard->lock);
}

HOT void hold_write(const struct hold *hold, const struct block *block)
{
    if (hold->pool)
        small_slot_write(hold->small, block);
    else
        wide_slot_write(hold->wide, block);
}

HOT void hold_remove(const struct hold *hold)
{
    if (hold->pool) {
        hold->small->site_size_and_context = 0;
        hold->pool->count--;
    } else {
        shard_remove(hold->shard, hold->wide);
    }
}

HOT bool hold_small_place(const struct block *block, struct hold *hold)
{
    struct pool *pool = pool_find(block->address);
    if (__builtin_expect(!pool, 0) && !(pool = pool_create(block->address)))
        return false;
    size_t step = (block->size + !block->size + GRAIN - 1) / GRAIN;
    lock_take(&pool->lock);
    struct small_slot *slot = pool->step == step ? pool_slot(pool, block->address) : NULL;
    if (__builtin_expect(!slot, 0) && !pool->count && pool_set_step(pool, block->address, step))
        slot = pool_slot(pool, block->address);
    if (slot)
        *hold = (struct hold){.pool = pool, .small = slot};
    else
        lock_release(&pool->lock);
    return slot != NULL;
}

/* A slot has no room for a tag, and without its tag the block could not be read. */
void blocks_report_wide_address(void);

/* Stores a block and holds it, unless it finds no room. `stale` gets a site of 0, or else the
 * block that had the address, and that a function without a hook must have freed. */
HOT bool blocks_add(const struct block *block, bool may_be_small, struct hold *hold,
                    struct block *stale)
{
    stale->site = 0;
    if (may_be_small && block->size <= LARGEST_SMALL_BLOCK && !block->hits &&
        hold_small_place(block, hold)) {
        if (__builtin_expect(hold->small->site_size_and_context != 0, 0))
            *stale = small_slot_read(hold->small, block->address);
        else
            hold->pool->count++;
    } else if (__builtin_expect(block->address >> ADDRESS_BITS, 0)) {
        blocks_report_wide_address();
        return false;
    } else {
        struct shard *shard = shard_lock(block->address);
        if (!shard_make_room(shard)) {
            lock_release(&shard->lock);
            return false;
        }
        *hold = (struct hold){.shard = shard, .wide = shard_slot(shard, block->address)};
        if (__builtin_expect(wide_slot_address(hold->wide) != 0, 0))
            *stale = wide_slot_read(hold->wide);
        else
            shard->count++;
    }
    hold_write(hold, block);
    return true;
}

/* For a peek near the address, which is soon to come. */
HOT void blocks_foresee(uintptr_t address)
{
    const struct pool *pool = pool_find(address);
    if (pool && pool->count)
        __builtin_prefetch(&pool->slots[pool_index(pool, address)]);
}

/* The block that starts at an address, as it was a moment ago. */
bool blocks_peek(uintptr_t address, struct block *block);
/* It holds no lock while it calls `visit`. */
void blocks_each(void (*visit)(const struct block *, void *), void *argument);
