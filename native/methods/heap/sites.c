/* Takes no lock, so a forked child keeps the table whatever other threads were doing. */
#include "methods/heap/sites.h"

#include "agent/capture/stack.h"
#include "methods/heap/blocks.h"

struct site *_Atomic site_chunks[(1 << SITE_BITS) / SITE_CHUNK];
static _Atomic uint32_t buckets[1 << 19];

static uint32_t take_number(void)
{
    static _Atomic uint32_t last;
    uint32_t number = last < 1 << SITE_BITS ? ++last : last;
    if (number >= 1 << SITE_BITS)
        return 0;
    struct site *_Atomic *chunk = &site_chunks[number / SITE_CHUNK];
    struct site *fresh = *chunk ? NULL : allocate_pages(SITE_CHUNK * sizeof *fresh);
    if (fresh && !atomic_compare_exchange_strong(chunk, &(struct site *){NULL}, fresh))
        release_pages(fresh, SITE_CHUNK * sizeof *fresh);
    return *chunk ? number : 0;
}

uint32_t site_of(uint64_t stack, uint32_t type, uint32_t origin)
{
    _Atomic uint32_t *bucket = &buckets[(stack + type + origin) % COUNT_OF(buckets)];
    for (uint32_t number = *bucket; number; number = site_at(number)->next_in_bucket)
        if (site_at(number)->stack == stack && site_at(number)->type == type &&
            site_at(number)->origin == origin)
            return number;
    uint32_t number = take_number();
    if (!number) {
        spool_count_loss();
        return 0;
    }
    struct site *site = site_at(number);
    *site =
        (struct site){.stack = stack, .type = type, .next_in_bucket = *bucket, .origin = origin};
    while (!atomic_compare_exchange_weak(bucket, &site->next_in_bucket, number)) {}
    return number;
}

uint32_t site_here(enum allocator allocator, const struct frame_link *frame)
{
    /* A word holds a fingerprint's upper bits and its site; the lower bits choose the pair. */
    static _Atomic uint64_t known[1 << 16][2];
    const uint64_t site_mask = (1 << SITE_BITS) - 1;
    if (!this_thread)
        return site_of(0, allocator, 0);
    uint64_t fingerprint = shortcut_fingerprint(this_thread, frame, WITHOUT_INTERPRETER);
    uint32_t origin = fingerprint && allocator == BY_PYOBJECT ? shortcut_innermost(this_thread) : 0;
    uint64_t key = fingerprint + (origin + allocator) * GOLDEN_MULTIPLIER;
    _Atomic uint64_t *pair = known[key % COUNT_OF(known)];
    for (int way = 0; fingerprint && way < 2; way++) {
        uint64_t word = atomic_load_explicit(&pair[way], memory_order_acquire);
        if (!((word ^ key) & ~site_mask))
            return (uint32_t)(word & site_mask);
    }
    uint32_t site =
        site_of(capture_after_fingerprint(this_thread, fingerprint, WITHOUT_INTERPRETER), allocator,
                origin);
    if (fingerprint && site) {
        pair[1] = pair[0];
        pair[0] = (key & ~site_mask) | site;
    }
    return site;
}
