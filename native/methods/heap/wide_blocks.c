#include "methods/heap/wide_blocks.h"

#include "methods/heap/tables.h"

struct shard *shards;

#define EACH_SHARD(shard) \
    for (struct shard *shard = shards; shard < shards + (1 << SHARD_BITS); shard++)

bool wide_blocks_create(void)
{
    if (!shards && !(shards = allocate_pages_wiped_on_fork(sizeof *shards << SHARD_BITS)))
        return false;
    EACH_SHARD (shard) {
        lock_take(&shard->lock);
        if (shard->count)
            memset(shard->slots, 0, shard->capacity * sizeof *shard->slots);
        shard->count = 0;
        lock_release(&shard->lock);
    }
    return true;
}

bool shard_grow(struct shard *shard)
{
    enum { CAPACITY_STEP = 512, SMALL_CAPACITY = 1 << 12 };
    const struct shard old = {.capacity = shard->capacity, .slots = shard->slots};
    size_t capacity = (old.capacity * 3 / 2 / CAPACITY_STEP + 1) * CAPACITY_STEP;
    struct wide_slot *slots = table_allocate(capacity * sizeof *slots, false);
    if (!slots)
        return false;
    shard->slots = slots;
    shard->capacity = capacity;
    /* A sparse table is faster, and a small one can afford to be. */
    shard->limit = capacity < SMALL_CAPACITY ? capacity / 2 : capacity / 4 * 3;
    for (size_t i = 0; i < old.capacity; i++)
        if (wide_slot_address(&old.slots[i]))
            *shard_slot(shard, wide_slot_address(&old.slots[i])) = old.slots[i];
    if (old.slots)
        table_release(old.slots, old.capacity * sizeof *slots);
    return true;
}

/* Later blocks move up into the gap, so that no search stops short of them. */
void shard_remove(struct shard *shard, struct wide_slot *slot)
{
    size_t gap = (size_t)(slot - shard->slots);
    for (size_t index = gap;;) {
        index = index + 1 == shard->capacity ? 0 : index + 1;
        if (!wide_slot_address(&shard->slots[index]))
            break;
        size_t home = shard_home(shard, wide_slot_address(&shard->slots[index]));
        if (gap < index ? home <= gap || home > index : home <= gap && home > index) {
            shard->slots[gap] = shard->slots[index];
            gap = index;
        }
    }
    shard->slots[gap] = (struct wide_slot){0};
    shard->count--;
}

void wide_blocks_update(size_t least_size, void (*visit)(struct block *, void *), void *argument)
{
    EACH_SHARD (shard) {
        lock_take(&shard->lock);
        for (size_t i = 0; i < shard->capacity; i++) {
            struct block block = wide_slot_read(&shard->slots[i]);
            if (block.address && block.size >= least_size) {
                visit(&block, argument);
                wide_slot_write(&shard->slots[i], &block);
            }
        }
        lock_release(&shard->lock);
    }
}

void wide_blocks_each(void (*visit)(const struct block *, void *), void *argument)
{
    EACH_SHARD (shard) {
        for (size_t i = 0; i < shard->capacity; i++) {
            lock_take(&shard->lock);
            const struct block block = wide_slot_read(&shard->slots[i]);
            lock_release(&shard->lock);
            if (block.address)
                visit(&block, argument);
        }
    }
}

void wide_blocks_forget(void)
{
    for (struct shard *shard = shards; shards && shard < shards + (1 << SHARD_BITS); shard++) {
        if (shard->slots)
            table_release(shard->slots, shard->capacity * sizeof *shard->slots);
        *shard = (struct shard){0};
    }
}
