/* Hashes, for tables and for telling contents apart. None resists an attacker. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* 2^64 over the golden ratio. A product with it has well-spread upper bits. */
#define GOLDEN_MULTIPLIER 0x9e3779b97f4a7c15
#define MIXING_MULTIPLIER 0xd6e8feb86659fd93

/* A quick index into a table of 2^bits slots. */
static inline size_t hash_index(uint64_t key, unsigned bits)
{
    return key * GOLDEN_MULTIPLIER >> (64 - bits);
}

static inline uint64_t rotate_left(uint64_t bits, unsigned count)
{
    return bits << count | bits >> (64 - count);
}

static inline uint64_t join_halves(uint32_t upper, uint32_t lower)
{
    return (uint64_t)upper << 32 | lower;
}

static inline uint32_t upper_half(uint64_t word)
{
    return (uint32_t)(word >> 32);
}

/* Takes a word for a fraction of 2^64, and gives that fraction of a range. */
static inline uint64_t hash_scale(uint64_t hash, uint64_t range)
{
    return (uint64_t)((unsigned __int128)hash * range >> 64);
}

/* Each bit of the result depends on every bit given, and no two words give the same. */
static inline uint64_t mix(uint64_t bits)
{
    bits = (bits ^ bits >> 32) * MIXING_MULTIPLIER;
    bits = (bits ^ bits >> 32) * MIXING_MULTIPLIER;
    return bits ^ bits >> 32;
}

static inline uint64_t digest_add(uint64_t digest, uint64_t word)
{
    return mix(digest * GOLDEN_MULTIPLIER + word);
}

static inline uint64_t digest_of(const void *bytes, size_t size)
{
    const uint8_t *next = bytes;
    uint64_t digest = size + 1, word;
    for (; size >= sizeof word; size -= sizeof word, next += sizeof word) {
        memcpy(&word, next, sizeof word);
        digest = digest_add(digest, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *next++;
    return digest_add(digest, word);
}
