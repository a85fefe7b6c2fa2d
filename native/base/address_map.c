#include "base/address_map.h"

#include "base/pages.h"

enum { FIRST_BITS = 8 };

static size_t capacity_of(const struct address_map *map)
{
    return map->entries ? (size_t)1 << map->bits : 0;
}

void address_map_clear(struct address_map *map)
{
    if (map->entries)
        release_pages(map->entries, capacity_of(map) * sizeof *map->entries);
    *map = (struct address_map){0};
}

static bool grow(struct address_map *map)
{
    struct address_map larger = {.count = map->count,
                                 .bits = map->entries ? map->bits + 1 : FIRST_BITS};
    if (!(larger.entries = allocate_resident_pages(sizeof *map->entries << larger.bits)))
        return false;
    for (size_t i = 0; i < capacity_of(map); i++)
        if (map->entries[i].key)
            *address_map_entry(&larger, map->entries[i].key) = map->entries[i];
    address_map_clear(map);
    *map = larger;
    return true;
}

bool address_map_put(struct address_map *map, uintptr_t key, void *value)
{
    if (2 * (map->count + 1) > capacity_of(map) && !grow(map))
        return false;
    struct address_entry *entry = address_map_entry(map, key);
    map->count += !entry->key;
    *entry = (struct address_entry){.key = key, .value = value};
    return true;
}

void *address_map_remove(struct address_map *map, uintptr_t key)
{
    struct address_entry *found = map->count ? address_map_entry(map, key) : NULL;
    if (!found || !found->key)
        return NULL;
    void *value = found->value;
    size_t mask = capacity_of(map) - 1, hole = (size_t)(found - map->entries);
    /* A search ends at an empty entry, so later ones that it would miss move into the hole. */
    for (size_t next = (hole + 1) & mask; map->entries[next].key; next = (next + 1) & mask) {
        size_t home = hash_index(map->entries[next].key, map->bits);
        if (((next - home) & mask) >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole] = (struct address_entry){0};
    map->count--;
    return value;
}
