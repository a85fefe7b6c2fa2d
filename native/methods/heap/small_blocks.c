#include "methods/heap/small_blocks.h"

#include "methods/heap/tables.h"

enum { REGION_COUNT = (1ul << USER_ADDRESS_BITS) / POOL_BYTES / POOLS_IN_REGION };
enum { LONGEST_STEP = LARGEST_SMALL_BLOCK / GRAIN, CHUNK_BYTES = 128 << 10 };

struct pool *_Atomic *pool_regions;

/* Wiped on fork. */
static struct {
    struct pool *_Atomic regions[REGION_COUNT];
    brief_lock lock;
    char *next, *end; /* in the newest chunk, each of which starts with the one before it */
    /* By step. Each has the next one's address in its first slot. */
    struct small_slot *spare[LONGEST_STEP + 1];
} *table;

static size_t slot_count(size_t step)
{
    return (POOL_BYTES / GRAIN + step - 1) / step;
}

static struct small_slot *take_slots(size_t step)
{
    struct small_slot *slots = table->spare[step];
    if (slots) {
        table->spare[step] = (struct small_slot *)slots->site_size_and_context;
        slots->site_size_and_context = 0;
        return slots;
    }
    size_t bytes = slot_count(step) * sizeof *slots;
    if ((size_t)(table->end - table->next) < bytes) {
        char *chunk = table_allocate(CHUNK_BYTES, false);
        if (!chunk)
            return NULL;
        *(char **)chunk = table->end ? table->end - CHUNK_BYTES : NULL;
        table->next = chunk + sizeof chunk;
        table->end = chunk + CHUNK_BYTES;
    }
    table->next += bytes;
    return (struct small_slot *)(table->next - bytes);
}

bool pool_set_step(struct pool *pool, uintptr_t address, size_t step)
{
    if (pool->step != step) {
        lock_take(&table->lock);
        struct small_slot *slots = take_slots(step);
        if (slots && pool->slots) {
            pool->slots->site_size_and_context = (uintptr_t)table->spare[pool->step];
            table->spare[pool->step] = pool->slots;
        }
        lock_release(&table->lock);
        if (!slots)
            return false;
        pool->slots = slots;
        pool->step = (uint8_t)step;
        pool->fraction = (uint16_t)((1u << STEP_FRACTION_BITS) / (unsigned)step - 1);
    }
    pool->phase = (uint8_t)((unsigned)(address % POOL_BYTES / GRAIN) % (unsigned)step);
    return true;
}

struct pool *pool_create(uintptr_t address)
{
    struct pool *_Atomic *region =
        &table->regions[lowest_bits(address, USER_ADDRESS_BITS) / POOL_BYTES / POOLS_IN_REGION];
    lock_take(&table->lock);
    struct pool *pools = *region ? NULL : allocate_pages(POOLS_IN_REGION * sizeof *pools);
    if (pools) {
        SYSCALL(SYS_madvise, pools, POOLS_IN_REGION * sizeof *pools, MADV_DONTFORK);
        *region = pools;
    }
    lock_release(&table->lock);
    return pool_find(address);
}

#define EACH_POOL_IN_USE(pool, region) \
    for (size_t region = 0; region < REGION_COUNT; region++) \
        for (struct pool *pool = table->regions[region]; \
             pool && pool < table->regions[region] + POOLS_IN_REGION; pool++) \
            if (pool->count)

void small_blocks_each(void (*visit)(const struct block *, void *), void *argument)
{
    EACH_POOL_IN_USE (pool, region) {
        uintptr_t start =
            (region * POOLS_IN_REGION + (size_t)(pool - table->regions[region])) * POOL_BYTES;
        for (size_t index = 0; index < slot_count(pool->step); index++) {
            struct block block = {0};
            lock_take(&pool->lock);
            if (index < slot_count(pool->step))
                block = small_slot_read(&pool->slots[index],
                                        start + (index * pool->step + pool->phase) * GRAIN);
            lock_release(&pool->lock);
            if (block.site)
                visit(&block, argument);
        }
    }
}

bool small_blocks_create(void)
{
    if (!table && !(table = allocate_pages_wiped_on_fork(sizeof *table)))
        return false;
    pool_regions = table->regions;
    if (!table->next)
        return true;
    EACH_POOL_IN_USE (pool, region) {
        lock_take(&pool->lock);
        memset(pool->slots, 0, slot_count(pool->step) * sizeof *pool->slots);
        pool->count = 0;
        lock_release(&pool->lock);
    }
    return true;
}

void small_blocks_forget(void)
{
    if (!table || !table->end)
        return;
    for (char *chunk = table->end - CHUNK_BYTES, *older; chunk; chunk = older) {
        older = *(char **)chunk;
        table_release(chunk, CHUNK_BYTES);
    }
    for (size_t region = 0; region < REGION_COUNT; region++)
        if (table->regions[region])
            release_pages(atomic_exchange(&table->regions[region], NULL),
                          POOLS_IN_REGION * sizeof(struct pool));
    table->next = table->end = NULL;
    memset(table->spare, 0, sizeof table->spare);
}
