#include "methods/heap/changes.h"

#include "agent/capture/lane.h"
#include "base/array.h"
#include "methods/heap/account.h"

struct change {
    struct heap_change_record first;
    struct heap_block_record second;
};

/* Wiped on fork. */
static struct {
    brief_lock lock;
    struct pages pages;
    _Atomic size_t count;
    size_t written;
} *waiting;

bool changes_create(void)
{
    if (!waiting && !(waiting = allocate_pages_wiped_on_fork(sizeof *waiting)))
        return false;
    waiting->count = waiting->written = 0;
    return true;
}

static bool write_change(struct change change)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return false;
    change.first.timestamp = change.second.timestamp = (int64_t)now();
    bool is_written = spool_write_all(&lane->writer, &change, 2);
    lane_return(lane);
    return is_written;
}

bool changes_catch_up(void)
{
    if (!waiting->count)
        return true;
    lock_take(&waiting->lock);
    const struct change *changes = waiting->pages.start;
    while (waiting->written < waiting->count && write_change(changes[waiting->written]))
        waiting->written++;
    if (waiting->written == waiting->count) {
        waiting->count = waiting->written = 0;
        pages_release(&waiting->pages);
    }
    lock_release(&waiting->lock);
    return !waiting->count;
}

static void put_off(struct change change)
{
    lock_take(&waiting->lock);
    if (pages_reserve(&waiting->pages, (waiting->count + 1) * sizeof change))
        ((struct change *)waiting->pages.start)[waiting->count++] = change;
    lock_release(&waiting->lock);
}

void changes_record(struct block block, enum heap_step step, int sign)
{
    spool_mind_deadline();
    const struct weight weight = block_weight(&block);
    const struct site *site = site_at(block.site);
    int64_t allocations = weight.allocations < INT32_MAX ? weight.allocations : INT32_MAX;
    const struct change change = {{.type = RECORD_HEAP_CHANGE,
                                   .step = step,
                                   .context = block.context,
                                   .stack = site->stack,
                                   .bytes = sign * weight.bytes},
                                  {.type = RECORD_HEAP_BLOCK,
                                   .birth = (int64_t)block.birth,
                                   .block_type = site->type,
                                   .allocations = (int32_t)(sign * allocations)}};
    site_count_block(block.site, sign);
    if (!changes_catch_up() || !write_change(change))
        put_off(change);
}
