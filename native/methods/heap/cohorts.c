#include "methods/heap/cohorts.h"

#include "agent/capture/ledger.h"
#include "base/lock.h"
#include "methods/heap/block.h"

static struct {
    brief_lock lock;
    uint64_t next_check, opened, updates;
    _Atomic uint32_t count;
    uint32_t cut_count;
    bool is_cut;
    uint64_t starts[1 << COHORT_BITS]; /* They lengthen, so there is room for years. */
    uint64_t timestamps[1 << COHORT_BITS];
} *cohorts;

/* A birth loses its lowest bits, and must stay on its side of a boundary. */
static uint64_t as_birth(uint64_t time)
{
    return time >> BIRTH_SHIFT << BIRTH_SHIFT;
}

bool cohorts_create(void)
{
    if (!cohorts && !(cohorts = allocate_pages_wiped_on_fork(sizeof *cohorts)))
        return false;
    uint64_t time = ticks();
    cohorts->starts[0] = as_birth(time);
    cohorts->timestamps[0] = now();
    cohorts->next_check = as_birth(time + ledger_shortest_slice(time));
    cohorts->opened = cohorts->updates = 0;
    cohorts->count = 1;
    cohorts->cut_count = cohorts->is_cut = 0;
    return true;
}

/* A cohort begins at the moment for which the check was set, which no thread passes without coming
 * here. So all put a block in the same one. */
struct cohort cohort_now(uint64_t time, uint64_t opened, uint64_t updates)
{
    spool_mind_deadline();
    lock_take(&cohorts->lock);
    cohorts->opened += opened;
    cohorts->updates += updates;
    uint32_t count = cohorts->count;
    bool is_due = time >= cohorts->next_check && count < COUNT_OF(cohorts->starts) &&
                  (cohorts->is_cut || ledger_slice_is_due(cohorts->starts[count - 1], time,
                                                          cohorts->opened, cohorts->updates));
    if (is_due) {
        uint64_t ago = (ticks() - cohorts->next_check) / ticks_per_microsecond * 1000;
        uint64_t start = now() - ago, earlier = cohorts->timestamps[count - 1];
        cohorts->timestamps[count] = (int64_t)start > (int64_t)earlier ? start : earlier + 1;
        cohorts->starts[count++] = cohorts->next_check;
        cohorts->count = count;
        cohorts->is_cut = false;
        cohorts->opened = cohorts->updates = 0;
    }
    if (time >= cohorts->next_check)
        cohorts->next_check = as_birth(time + ledger_shortest_slice(time));
    const struct cohort newest = {.number = count - 1,
                                  .start = cohorts->starts[count - 1],
                                  .end = cohorts->next_check,
                                  .timestamp = cohorts->timestamps[count - 1]};
    lock_release(&cohorts->lock);
    if (is_due)
        ledger_begin_slice();
    return newest;
}

struct cohort cohort_at(uint64_t time)
{
    uint32_t count = cohorts->count, low = 0, high = count;
    while (high - low > 1)
        *(cohorts->starts[(low + high) / 2] <= time ? &low : &high) = (low + high) / 2;
    return (struct cohort){.number = low,
                           .start = cohorts->starts[low],
                           .timestamp = cohorts->timestamps[low],
                           .end = high < count ? cohorts->starts[high] : time};
}

bool cohorts_cut(void)
{
    enum { MOST_CUTS = 256 }; /* Each opens all totals afresh. */
    lock_take(&cohorts->lock);
    bool is_cut = cohorts->cut_count < MOST_CUTS;
    if (is_cut) {
        cohorts->cut_count++;
        cohorts->is_cut = true;
        cohorts->next_check = as_birth(ticks());
    }
    lock_release(&cohorts->lock);
    return is_cut;
}
