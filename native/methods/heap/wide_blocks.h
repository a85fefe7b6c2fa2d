/* Blocks of any size and place, in a hash table. */
#pragma once

#include "methods/heap/block.h"

enum { HITS_BITS = 2 };

struct wide_slot {
    uint64_t address_and_birth_high; /* 0 if it is empty */
    uint64_t size_and_site;
    uint32_t birth_low;
    uint32_t context : CONTEXT_BITS, hits : HITS_BITS, is_measured : 1, is_piece : 1;
};

HOT uintptr_t wide_slot_address(const struct wide_slot *slot)
{
    return lowest_bits(slot->address_and_birth_high, ADDRESS_BITS);
}

HOT struct block wide_slot_read(const struct wide_slot *slot)
{
    uint32_t birth_high = (uint32_t)(slot->address_and_birth_high >> ADDRESS_BITS);
    return (struct block){.address = wide_slot_address(slot),
                          .size = lowest_bits(slot->size_and_site, SIZE_BITS),
                          .site = (uint32_t)(slot->size_and_site >> SIZE_BITS),
                          .birth = join_halves(birth_high, slot->birth_low),
                          .context = slot->context,
                          .hits = slot->hits,
                          .is_measured = slot->is_measured,
                          .is_piece = slot->is_piece};
}

HOT void wide_slot_write(struct wide_slot *slot, const struct block *block)
{
    *slot = (struct wide_slot){.address_and_birth_high =
                                   pack(block->address, ADDRESS_BITS, upper_half(block->birth)),
                               .size_and_site = pack(block->size, SIZE_BITS, block->site),
                               .birth_low = (uint32_t)block->birth,
                               .context = block->context,
                               .hits = block->hits,
                               .is_measured = block->is_measured,
                               .is_piece = block->is_piece};
}

struct shard {
    _Alignas(64) brief_lock lock;
    size_t count, limit, capacity;
    struct wide_slot *slots;
};

enum { SHARD_BITS = 6, SHARD_SPAN = 1 << 20 };
extern struct shard *shards;

/* Or empties the table. */
bool wide_blocks_create(void);
void wide_blocks_forget(void);

/* Allocators give each thread its own megabytes, so threads seldom meet at a shard. */
static inline struct shard *shard_lock(uintptr_t address)
{
    struct shard *shard = &shards[hash_index(address / SHARD_SPAN, SHARD_BITS)];
    lock_take(&shard->lock);
    return shard;
}

static inline size_t shard_home(const struct shard *shard, uintptr_t address)
{
    return hash_scale(address / sizeof address * GOLDEN_MULTIPLIER, shard->capacity);
}

/* The block's slot, or the empty one where it belongs. The shard must have some capacity. */
static inline struct wide_slot *shard_slot(const struct shard *shard, uintptr_t address)
{
    size_t index = shard_home(shard, address);
    for (uintptr_t held; (held = wide_slot_address(&shard->slots[index])) && held != address;)
        index = index + 1 == shard->capacity ? 0 : index + 1;
    return &shard->slots[index];
}

static inline struct wide_slot *shard_find(const struct shard *shard, uintptr_t address)
{
    struct wide_slot *slot = shard->count ? shard_slot(shard, address) : NULL;
    return slot && wide_slot_address(slot) ? slot : NULL;
}

bool shard_grow(struct shard *shard);

static inline bool shard_make_room(struct shard *shard)
{
    return __builtin_expect(shard->count < shard->limit, 1) || shard_grow(shard);
}

void shard_remove(struct shard *shard, struct wide_slot *slot);

/* Calls `visit` under the block's lock, for those of at least a size, and keeps what it changes. */
void wide_blocks_update(size_t least_size, void (*visit)(struct block *, void *), void *argument);
void wide_blocks_each(void (*visit)(const struct block *, void *), void *argument);
