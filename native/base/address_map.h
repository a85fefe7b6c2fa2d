/* A map from addresses to pointers, which grows and forgets nothing. The caller keeps threads
 * apart. */
#pragma once

#include "base/system.h"

#include <stdbool.h>

struct address_map {
    struct address_entry {
        uintptr_t key;
        void *value;
    } *entries;
    size_t count;
    unsigned bits;
};

/* The key's entry, or the empty one where it belongs. The map must have entries. */
static inline struct address_entry *address_map_entry(const struct address_map *map, uintptr_t key)
{
    size_t index = hash_index(key, map->bits), mask = ((size_t)1 << map->bits) - 1;
    while (map->entries[index].key && map->entries[index].key != key)
        index = (index + 1) & mask;
    return &map->entries[index];
}

static inline void *address_map_get(const struct address_map *map, uintptr_t key)
{
    return map->count ? address_map_entry(map, key)->value : NULL;
}

/* The key is not 0. Returns false if there is no memory. */
bool address_map_put(struct address_map *map, uintptr_t key, void *value);
/* Returns the value that it had, or NULL. */
void *address_map_remove(struct address_map *map, uintptr_t key);
void address_map_clear(struct address_map *map);
