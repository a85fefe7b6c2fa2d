/* A live block, as the tables hand it over. They keep it in fewer bits. */
#pragma once

#include "base/lock.h"

#include <stdbool.h>

/* A birth is in ticks, less so many of the lowest bits, and wraps after some weeks. */
enum { BIRTH_SHIFT = 4, BIRTH_BITS = 48 };
enum { SIZE_BITS = 40, SITE_BITS = 24, CONTEXT_BITS = 28 };

struct block {
    uintptr_t address;
    size_t size;
    uint64_t birth;
    uint32_t site, context;
    uint8_t hits;     /* the samples that fell in it, or 0 if it is counted exactly */
    bool is_measured; /* Its untouched bytes are recorded. */
    bool is_piece;    /* of a mapping that was split */
};

HOT uint64_t lowest_bits(uint64_t word, unsigned count)
{
    return word & ((1ul << count) - 1);
}

/* The word of two fields, the first of which has so many bits. */
HOT uint64_t pack(uint64_t first, unsigned first_bits, uint64_t second)
{
    return second << first_bits | first;
}

HOT struct block new_block(void *address, size_t size, uint32_t site, uint32_t context, int hits,
                           uint64_t time)
{
    return (struct block){.address = (uintptr_t)address,
                          .size = size,
                          .birth = lowest_bits(time >> BIRTH_SHIFT, BIRTH_BITS),
                          .site = site,
                          .context = context,
                          .hits = (uint8_t)hits};
}

/* For passing to a slow function. If a block is copied whole, the compiler keeps it in memory all
 * along, and stalls on wide loads of fields that it has just stored. */
HOT struct block block_copy(const struct block *block)
{
    return (struct block){.address = block->address,
                          .size = block->size,
                          .birth = block->birth,
                          .site = block->site,
                          .context = block->context,
                          .hits = block->hits,
                          .is_measured = block->is_measured,
                          .is_piece = block->is_piece};
}

/* In ticks, given the time now. It is later than that if another thread's clock is ahead. */
HOT uint64_t block_born_at(const struct block *block, uint64_t time)
{
    const uint64_t longest_skew = 1 << 28, latest = (time >> BIRTH_SHIFT) + longest_skew;
    return (latest - lowest_bits(latest - block->birth, BIRTH_BITS)) << BIRTH_SHIFT;
}
