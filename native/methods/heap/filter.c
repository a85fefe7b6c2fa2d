#include "methods/heap/filter.h"

#include "base/forgettable.h"
#include "base/lock.h"
#include "base/pages.h"

_Atomic uint64_t heap_filter[(1 << FILTER_BITS) / FILTER_WORD_BITS];
uintptr_t heap_filter_mask;

static uint16_t live_blocks[1 << FILTER_BITS];
FORGETTABLE(heap_filter);
FORGETTABLE(live_blocks);

static brief_lock *lock;

bool filter_begin(void)
{
    if (!lock && !(lock = allocate_pages_wiped_on_fork(sizeof *lock)))
        return false;
    heap_filter_mask = COUNT_OF(live_blocks) - 1;
    return true;
}

void filter_pass_all(bool is_passing)
{
    heap_filter_mask = 0;
    heap_filter[0] = is_passing;
}

void filter_count(uintptr_t address, int step)
{
    uintptr_t hash = filter_hash(address);
    uint64_t bit = 1ul << hash % FILTER_WORD_BITS;
    lock_take(lock);
    if ((live_blocks[hash] += (uint16_t)step))
        heap_filter[hash / FILTER_WORD_BITS] |= bit;
    else
        heap_filter[hash / FILTER_WORD_BITS] &= ~bit;
    lock_release(lock);
}
