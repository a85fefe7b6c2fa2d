/* Takes no lock, so a forked child keeps the table whatever other threads were doing. */
#include "methods/heap/sites.h"

#include "agent/capture/stack.h"
#include "base/forgettable.h"
#include "methods/heap/tables.h"

struct site *_Atomic site_chunks[(1 << SITE_BITS) / SITE_CHUNK];
_Alignas(32) _Atomic uint64_t known_ways[1 << 15][WAYS_IN_SET];
FORGETTABLE(known_ways);
_Alignas(32) _Atomic uint64_t origin_lessons[1 << 13][LESSONS_IN_SET];
FORGETTABLE(origin_lessons);

/* Older sites of a bucket are not looked at. One that is made again only takes a little room. */
enum { LONGEST_SEARCH = 2 };
static _Atomic uint32_t buckets[1 << 19];
FORGETTABLE(buckets);

static _Atomic uint32_t last;

static uint32_t take_number(void)
{
    uint32_t number = last < 1 << SITE_BITS ? ++last : last;
    if (number >= 1 << SITE_BITS)
        return 0;
    /* Of two threads that race, one wastes its chunk. */
    struct site *_Atomic *chunk = &site_chunks[number / SITE_CHUNK];
    struct site *fresh = *chunk ? NULL : table_allocate(SITE_CHUNK * sizeof *fresh, true);
    if (fresh)
        atomic_compare_exchange_strong(chunk, &(struct site *){NULL}, fresh);
    return *chunk ? number : 0;
}

uint32_t site_of(uint64_t stack, uint32_t type, bool is_object)
{
    _Atomic uint32_t *bucket = &buckets[(stack + type) % COUNT_OF(buckets)];
    uint32_t number = *bucket;
    for (int step = 0; number && step < LONGEST_SEARCH; step++) {
        const struct site *site = site_at(number);
        if (site->stack == stack && site->type == type && site->is_object == is_object)
            return number;
        number = site->next_in_bucket;
    }
    if (!(number = take_number())) {
        spool_count_loss();
        return 0;
    }
    struct site *site = site_at(number);
    *site = (struct site){
        .stack = stack, .type = type, .next_in_bucket = *bucket, .is_object = is_object};
    while (!atomic_compare_exchange_weak(bucket, &site->next_in_bucket, number)) {}
    return number;
}

uint32_t site_like(uint64_t stack, uint32_t model_number)
{
    const struct site *model = site_at(model_number);
    uint32_t number = site_of(stack, model->type, model->is_object);
    struct site *site = number ? site_at(number) : NULL;
    if (site && !site->type_address) {
        atomic_store_explicit(&site->prefix, model->prefix, memory_order_relaxed);
        atomic_store_explicit(&site->type_generation, model->type_generation, memory_order_relaxed);
        atomic_store_explicit(&site->type_address, model->type_address, memory_order_release);
    }
    return number;
}

static void keep_lesson(union lesson lesson)
{
    atomic_store_explicit(lesson_place(lesson.origin), lesson.word, memory_order_release);
}

void origin_count_failure(uint32_t origin)
{
    union lesson lesson = origin_lesson(origin);
    lesson.failures += lesson.failures < UINT8_MAX;
    if (origin)
        keep_lesson(lesson);
}

/* The newest comes first. */
static void remember(uint64_t key, uint32_t site)
{
    _Atomic uint64_t *set = known_ways[key % COUNT_OF(known_ways)];
    uint64_t word = pack(site, SITE_BITS, key >> SITE_BITS);
    for (int index = 0; index < WAYS_IN_SET; index++) {
        uint64_t pushed_out = atomic_load_explicit(&set[index], memory_order_relaxed);
        atomic_store_explicit(&set[index], word, memory_order_release);
        if (!pushed_out || !((pushed_out ^ key) >> SITE_BITS))
            return;
        word = pushed_out;
    }
}

void way_learn(struct way way, uint32_t site)
{
    if (!way.key)
        return;
    remember(way.key, site);
    union lesson lesson = origin_lesson(way.origin);
    lesson.model = site_is_untyped(site_at(site)) ? 0 : site;
    keep_lesson(lesson);
}

uint64_t site_stack_here(const struct frame_link *frame)
{
    struct thread *thread = this_thread;
    if (!thread)
        return 0;
    const struct glance glance = shortcut_glance(thread, frame, WITHOUT_INTERPRETER, WITH_TRAILS);
    return capture_after_fingerprint(thread, glance.fingerprint, WITHOUT_INTERPRETER);
}

uint32_t site_of_new_way(struct way way, bool has_trails, const struct frame_link *frame)
{
    uint64_t stack = !has_trails || !this_thread
                         ? site_stack_here(frame)
                         : capture_after_fingerprint(this_thread, way.key, WITHOUT_INTERPRETER);
    uint32_t model = way.key ? origin_lesson(way.origin).model : 0;
    uint32_t site = model ? site_like(stack, model) : site_of(stack, way.allocator, false);
    if (way.key && site)
        remember(way.key, site);
    if (way.key)
        python_trail_discount(&this_thread->python_trail);
    return site;
}

void sites_forget(void)
{
    for (size_t index = 0; index <= last / SITE_CHUNK && index < COUNT_OF(site_chunks); index++)
        if (site_chunks[index])
            table_release_inherited(atomic_exchange(&site_chunks[index], NULL),
                                    SITE_CHUNK * sizeof(struct site));
    last = 0;
}
