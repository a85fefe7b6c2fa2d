#include "methods/heap/blocks.h"

#include "agent/capture/lane.h"
#include "agent/capture/process.h"

struct shard *shards;

/* Behind the shards, so that it is wiped with them. */
static _Atomic size_t *table_bytes(void)
{
    return (_Atomic size_t *)&shards[1 << SHARD_BITS];
}

bool blocks_create(void)
{
    if (!shards)
        shards = allocate_pages_wiped_on_fork((sizeof *shards << SHARD_BITS) + sizeof(size_t));
    for (struct shard *shard = shards; shards && shard < shards + (1 << SHARD_BITS); shard++) {
        lock_take(&shard->lock);
        if (shard->count)
            memset(shard->blocks, 0, shard->capacity * sizeof *shard->blocks);
        shard->count = 0;
        lock_release(&shard->lock);
    }
    return shards != NULL;
}

bool shard_grow(struct shard *shard)
{
    enum { CAPACITY_STEP = 512 /* whole pages */, SMALL_CAPACITY = 1 << 14 };
    const struct shard old = {.capacity = shard->capacity, .blocks = shard->blocks};
    size_t capacity = (old.capacity * 3 / 2 / CAPACITY_STEP + 1) * CAPACITY_STEP;
    struct block *blocks = allocate_resident_pages(capacity * sizeof *blocks);
    if (!blocks) {
        spool_count_loss();
        return false;
    }
    SYSCALL(SYS_madvise, blocks, capacity * sizeof *blocks, MADV_DONTFORK);
    shard->blocks = blocks;
    shard->capacity = capacity;
    /* A sparse table is faster, and a small one can afford to be. */
    shard->limit = capacity < SMALL_CAPACITY ? capacity / 4 : capacity / 4 * 3;
    for (size_t i = 0; i < old.capacity; i++)
        if (old.blocks[i].address)
            *shard_slot(shard, old.blocks[i].address) = old.blocks[i];
    if (old.blocks)
        release_pages(old.blocks, old.capacity * sizeof *blocks);
    /* Ingest takes this out of the process's resident bytes. */
    size_t total = *table_bytes() += (capacity - old.capacity) * sizeof *blocks;
    record_all(&(struct table_bytes_record){.type = RECORD_TABLE_BYTES,
                                            .process = process_id(),
                                            .timestamp = now(),
                                            .bytes = total},
               1);
    return true;
}

/* Later blocks move up into the gap, so that no search stops short of them. */
void shard_remove(struct shard *shard, struct block *slot)
{
    size_t gap = (size_t)(slot - shard->blocks);
    for (size_t index = gap;;) {
        index = index + 1 == shard->capacity ? 0 : index + 1;
        if (!shard->blocks[index].address)
            break;
        size_t home = shard_home(shard, shard->blocks[index].address);
        if (gap < index ? home <= gap || home > index : home <= gap && home > index) {
            shard->blocks[gap] = shard->blocks[index];
            gap = index;
        }
    }
    shard->blocks[gap] = (struct block){0};
    shard->count--;
}
