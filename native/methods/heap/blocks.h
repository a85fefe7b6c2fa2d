/* The live blocks of the heap, by address. A forked child starts with none. */
#pragma once

#include "base/lock.h"

/* A birth is in ticks, less so many of the lowest bits, and wraps after some weeks. */
enum { BIRTH_SHIFT = 4, BIRTH_BITS = 48 };
enum { SIZE_BITS = 40, SITE_BITS = 24, CONTEXT_BITS = 28 };

/* Three words, each of which can also be set whole. */
struct block {
    union {
        struct {
            uint64_t address : ADDRESS_BITS, birth_high : BIRTH_BITS - 32;
        };
        uint64_t address_word;
    };
    union {
        struct {
            uint64_t size : SIZE_BITS, site : SITE_BITS;
        };
        uint64_t size_word;
    };
    union {
        struct {
            uint32_t birth_low;
            uint32_t context : CONTEXT_BITS;
            uint32_t hits : 2; /* the samples that fell in it, or 0 if it is counted exactly */
            uint32_t is_measured : 1; /* Its untouched bytes are recorded. */
            uint32_t is_piece : 1;    /* of a mapping that was split */
        };
        uint64_t context_word;
    };
};

/* The word of two bit fields, the first of which has so many bits. */
HOT uint64_t pack(uint64_t first, unsigned first_bits, uint64_t second)
{
    return second << first_bits | first;
}

/* Set one by one, the bit fields would pass through memory, and the next wide load would stall. */
HOT struct block new_block(void *address, size_t size, uint32_t site, uint32_t context, int hits,
                           uint64_t time)
{
    uint64_t birth = time >> BIRTH_SHIFT,
             context_and_hits = pack(context, CONTEXT_BITS, (uint64_t)hits);
    return (struct block){.address_word = pack((uintptr_t)address, ADDRESS_BITS, upper_half(birth)),
                          .size_word = pack(size, SIZE_BITS, site),
                          .context_word = join_halves((uint32_t)context_and_hits, (uint32_t)birth)};
}

/* In ticks. */
static inline uint64_t block_age(const struct block *block, uint64_t time)
{
    const uint64_t wrap = 1ul << BIRTH_BITS, longest_skew = 1 << 20;
    uint64_t birth = join_halves(block->birth_high, block->birth_low);
    uint64_t age = ((time >> BIRTH_SHIFT) - birth) % wrap;
    /* Another processor's clock may be a few ticks ahead. */
    return age > wrap - longest_skew ? 0 : age << BIRTH_SHIFT;
}

struct shard {
    _Alignas(64) brief_lock lock;
    size_t count, limit, capacity;
    struct block *blocks;
};

enum { SHARD_BITS = 6, SHARD_SPAN = 1 << 20 };
extern struct shard *shards;

bool blocks_create(void);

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
