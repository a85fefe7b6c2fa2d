/* Takes no lock, so a forked child keeps the table whatever other threads were doing. */
#include "methods/heap/sites.h"

#include "agent/capture/new_frames.h"
#include "agent/capture/stack.h"
#include "base/forgettable.h"
#include "methods/heap/tables.h"

struct site *_Atomic site_chunks[(1 << SITE_BITS) / SITE_CHUNK];
_Alignas(32) _Atomic uint64_t known_ways[1 << 15][WAYS_IN_SET];
FORGETTABLE(known_ways);
_Alignas(32) _Atomic uint64_t origin_lessons[1 << 13][LESSONS_IN_SET];
FORGETTABLE(origin_lessons);

/* A word holds a site and some bits of its hash, which spare a look at nearly all others. A site
 * that is forgotten and made again only takes a little room. */
enum { SITES_IN_SET = 4, SITE_SET_BITS = 17 };
static _Alignas(16) _Atomic uint32_t known_sites[1 << SITE_SET_BITS][SITES_IN_SET];
FORGETTABLE(known_sites);

static _Atomic uint32_t last;

/* From so many, a recording without end searches round them for one to spare. */
enum { SITES_BEFORE_REUSE = 1 << 15, LONGEST_SEARCH = 64 };
static _Atomic uint32_t searched, rounds;

void site_count_block(uint32_t number, int step)
{
    site_at(number)->live_blocks += step;
    site_at(number)->is_recent = true;
}

struct glance sites_keep_fresh(struct glance glance)
{
    /* A site is spare only after a whole round without use, so no way of this round leads to it. */
    if (settings.is_endless && glance.fingerprint)
        glance.fingerprint = stack_in_edition(glance.fingerprint + mix(rounds));
    return glance;
}

/* Those without a stack are models. A mapping's blocks cannot be counted, since it may split. */
static bool is_spare(struct site *site)
{
    return !atomic_exchange(&site->is_recent, false) && !site->live_blocks && site->stack &&
           site->type != BY_MMAP && site->type != BY_RESERVATION;
}

static uint32_t find_spare(void)
{
    for (int step = 0; step < LONGEST_SEARCH; step++) {
        uint32_t number = ++searched;
        if (number > last || number >= 1 << SITE_BITS) {
            rounds++;
            searched = 0;
        } else if (site_chunks[number / SITE_CHUNK] && is_spare(site_at(number))) {
            return number;
        }
    }
    return 0;
}

static uint32_t take_number(void)
{
    uint32_t spare = settings.is_endless && last >= SITES_BEFORE_REUSE ? find_spare() : 0;
    if (spare)
        return spare;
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
    uint64_t hash = stack + type * GOLDEN_MULTIPLIER;
    _Atomic uint32_t *set = known_sites[hash % COUNT_OF(known_sites)];
    uint32_t tag = upper_half(hash) >> SITE_BITS, number;
    for (int index = 0; index < SITES_IN_SET; index++) {
        uint32_t word = atomic_load_explicit(&set[index], memory_order_acquire);
        number = (uint32_t)lowest_bits(word, SITE_BITS);
        struct site *site = number && word >> SITE_BITS == tag ? site_at(number) : NULL;
        if (site && settings.is_endless)
            site->is_recent = true;
        if (site && site->stack == stack && site->type == type && site->is_object == is_object)
            return number;
    }
    if (!(number = take_number())) {
        spool_count_loss();
        return 0;
    }
    *site_at(number) =
        (struct site){.stack = stack, .type = type, .is_object = is_object, .is_recent = true};
    /* The newest comes first. */
    for (int index = SITES_IN_SET - 1; index; index--)
        atomic_store_explicit(&set[index],
                              atomic_load_explicit(&set[index - 1], memory_order_acquire),
                              memory_order_release);
    atomic_store_explicit(set, (uint32_t)pack(number, SITE_BITS, tag), memory_order_release);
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
        /* Its site is published again in the next place, so this thread must have seen it. */
        uint64_t pushed_out = atomic_load_explicit(&set[index], memory_order_acquire);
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
    uint32_t model = settings.is_endless ? site_like(0, site) : site;
    lesson.model = site_is_untyped(site_at(site)) ? 0 : model;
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

uint32_t site_by_origin(struct way way, uint64_t stack)
{
    uint32_t model = way.key ? origin_lesson(way.origin).model : 0;
    return model ? site_like(stack, model) : site_of(stack, way.allocator, false);
}

static uint32_t site_of_new_stack(struct way way, struct glance glance, struct thread *thread,
                                  const struct frame_link *frame)
{
    const struct new_frames frames =
        way.key && glance.is_from_interpreter ? new_frames_begin(thread) : (struct new_frames){0};
    if (frames.stack) {
        uint32_t site = site_by_origin(way, frames.stack);
        new_frames_end(thread, &frames);
        return site;
    }
    bool has_trails = glance.has_trails || (way.key && shortcut_catch_up(thread, frame));
    return site_by_origin(
        way, capture_after_fingerprint(thread, has_trails ? way.key : 0, WITHOUT_INTERPRETER));
}

uint32_t site_of_new_way(struct way way, struct glance glance, const struct frame_link *frame)
{
    struct thread *thread = this_thread;
    if (!thread)
        return site_by_origin(way, 0);
    uint32_t site = site_of_new_stack(way, glance, thread, frame);
    if (way.key && site)
        remember(way.key, site);
    struct python_trail *trail = &thread->python_trail;
    if (way.key && trail->count && python_importer == NO_IMPORTER)
        python_seek_importer(python_trail_steps(trail)[trail->count].code);
    if (way.key)
        python_trail_discount(trail);
    return site;
}

void sites_forget(void)
{
    for (size_t index = 0; index <= last / SITE_CHUNK && index < COUNT_OF(site_chunks); index++)
        if (site_chunks[index])
            table_release_inherited(atomic_exchange(&site_chunks[index], NULL),
                                    SITE_CHUNK * sizeof(struct site));
    last = searched = 0;
}
