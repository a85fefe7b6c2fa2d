/* The live blocks of the heap, by address. A forked child starts with none. */
#pragma once

#include "base/lock.h"

enum { BIRTH_SHIFT = 4, SIZE_BITS = 40, SITE_BITS = 24 };

struct block {
    uint64_t address : 48, birth_high : 16;
    uint64_t size : SIZE_BITS, site : SITE_BITS;
    uint32_t birth_low;
    uint32_t thread : 28;
    uint32_t hits : 2;        /* the samples that fell in it, or 0 if it is counted exactly */
    uint32_t is_measured : 1; /* Its untouched bytes are recorded. */
    uint32_t is_piece : 1;    /* of a mapping that was split */
};

/* In ticks. It wraps after some weeks. */
static inline uint64_t block_age(const struct block *block, uint64_t time)
{
    uint64_t birth = (uint64_t)block->birth_high << 32 | block->birth_low;
    /* Another processor's clock may be a few ticks ahead. */
    int64_t age = (int64_t)(((time >> BIRTH_SHIFT) - birth) << 16) >> 16;
    return age < 0 && age > -(1 << 20) ? 0 : ((uint64_t)age & ((1ul << 48) - 1)) << BIRTH_SHIFT;
}

struct shard {
    _Alignas(64) brief_lock lock;
    size_t count, limit, capacity;
    struct block *blocks;
};

enum { SHARD_BITS = 6 };
extern struct shard *shards;

bool blocks_create(void);

/* Allocators give each thread its own megabytes, so threads seldom meet at a shard. */
static inline struct shard *shard_lock(uintptr_t address)
{
    struct shard *shard = &shards[(address >> 20) * 0x9e3779b97f4a7c15 >> (64 - SHARD_BITS)];
    lock_take(&shard->lock);
    return shard;
}

static inline size_t shard_home(const struct shard *shard, uintptr_t address)
{
    return (size_t)((unsigned __int128)((address >> 3) * 0x9e3779b97f4a7c15) * shard->capacity >>
                    64);
}

/* The block's slot, or the empty one where it belongs. The shard must have some capacity. */
static inline struct block *shard_slot(const struct shard *shard, uintptr_t address)
{
    size_t index = shard_home(shard, address);
    while (shard->blocks[index].address && shard->blocks[index].address != address)
        index = index + 1 == shard->capacity ? 0 : index + 1;
    return &shard->blocks[index];
}

static inline struct block *shard_find(const struct shard *shard, uintptr_t address)
{
    struct block *slot = shard->count ? shard_slot(shard, address) : NULL;
    return slot && slot->address ? slot : NULL;
}

bool shard_grow(struct shard *shard);

static inline bool shard_make_room(struct shard *shard)
{
    return __builtin_expect(shard->count < shard->limit, 1) || shard_grow(shard);
}

void shard_remove(struct shard *shard, struct block *slot);
