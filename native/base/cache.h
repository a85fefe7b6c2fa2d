/* A fixed-size map that forgets, shared by threads and signal handlers without a lock.
 *
 * An entry stores its key mixed with its value, so an entry torn by two writers matches no key. */
#pragma once

#include "base/system.h"

#include <string.h>

enum {
    CACHE_VALUE_WORDS = 3,
    CACHE_WAYS = 4,
    CACHE_SET_BITS = 13,
    CACHE_SETS = 1 << CACHE_SET_BITS
};

struct cache_entry {
    _Atomic uint64_t check, value[CACHE_VALUE_WORDS];
};

struct cache {
    _Alignas(64) struct cache_entry sets[CACHE_SETS][CACHE_WAYS];
};

static inline uint64_t cache_seal(uint64_t key, const uint64_t value[CACHE_VALUE_WORDS])
{
    /* Each word has an odd multiplier of its own, so changes to two of them do not cancel. */
    return key ^ value[0] * GOLDEN_MULTIPLIER ^ value[1] * 0xc2b2ae3d27d4eb4f ^
           value[2] * 0x165667b19e3779f9;
}

static inline struct cache_entry *cache_set(struct cache *cache, uint64_t key)
{
    return cache->sets[hash_index(key, CACHE_SET_BITS)];
}

static inline bool cache_holds(struct cache_entry *entry, uint64_t key, uint64_t *value)
{
    for (int i = 0; i < CACHE_VALUE_WORDS; i++)
        value[i] = atomic_load_explicit(&entry->value[i], memory_order_relaxed);
    return atomic_load_explicit(&entry->check, memory_order_relaxed) == cache_seal(key, value);
}

/* A key is never zero, and a value is at most CACHE_VALUE_WORDS long. */
static inline bool cache_get(struct cache *cache, uint64_t key, void *value, size_t size)
{
    struct cache_entry *set = cache_set(cache, key);
    uint64_t words[CACHE_VALUE_WORDS];
    for (int way = 0; way < CACHE_WAYS; way++)
        if (cache_holds(&set[way], key, words)) {
            memcpy(value, words, size);
            return true;
        }
    return false;
}

static inline void cache_put(struct cache *cache, uint64_t key, const void *value, size_t size)
{
    struct cache_entry *set = cache_set(cache, key);
    struct cache_entry *entry = &set[mix(now()) % CACHE_WAYS];
    for (int way = CACHE_WAYS; way-- > 0;)
        if (!atomic_load_explicit(&set[way].check, memory_order_relaxed))
            entry = &set[way];
    uint64_t words[CACHE_VALUE_WORDS] = {0};
    memcpy(words, value, size);
    for (int i = 0; i < CACHE_VALUE_WORDS; i++)
        atomic_store_explicit(&entry->value[i], words[i], memory_order_relaxed);
    atomic_store_explicit(&entry->check, cache_seal(key, words), memory_order_relaxed);
}

/* Any word makes a key, at the price of its lowest bit. */
static inline uint64_t cache_key(uint64_t word)
{
    return word | 1;
}

/* For a cache that serves as a set. Returns whether the key is new, or was forgotten. */
static inline bool cache_add(struct cache *cache, uint64_t key)
{
    bool is_there = true;
    if (cache_get(cache, key, &is_there, sizeof is_there))
        return false;
    cache_put(cache, key, &is_there, sizeof is_there);
    return true;
}

/* Returns whether the key was there. */
static inline bool cache_forget(struct cache *cache, uint64_t key)
{
    struct cache_entry *set = cache_set(cache, key);
    uint64_t words[CACHE_VALUE_WORDS];
    bool was_there = false;
    for (int way = 0; way < CACHE_WAYS; way++)
        if (cache_holds(&set[way], key, words)) {
            atomic_store_explicit(&set[way].check, 0, memory_order_relaxed);
            was_there = true;
        }
    return was_there;
}
