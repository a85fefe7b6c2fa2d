/* A site is a stack and a type, under a number that is small enough to keep with every block. */
#pragma once

#include "agent/capture/shortcut.h"
#include "methods/heap/block.h"

struct site {
    uint64_t stack;
    uint32_t type;
    /* Otherwise its blocks are buffers, and the type is their owner's or their allocator's. */
    bool is_object;
    /* Without an end: whether it has been used since the search for a spare one last passed it. */
    _Atomic bool is_recent;
    /* For objects: where they start in their block, their type, and when that was last known. */
    _Atomic uint8_t prefix;
    _Atomic uint32_t type_generation;
    _Atomic int32_t live_blocks; /* counted only without an end */
    _Atomic uintptr_t type_address;
};

enum { SITE_CHUNK = 1 << 11 };
extern struct site *_Atomic site_chunks[];

/* A number comes by an acquiring read or under a lock, so its chunk has been seen. */
HOT struct site *site_at(uint32_t number)
{
    return &atomic_load_explicit(&site_chunks[number / SITE_CHUNK],
                                 memory_order_relaxed)[number % SITE_CHUNK];
}

HOT bool site_is_untyped(const struct site *site)
{
    return site->type >= ID_LIMIT && site->type != BY_ATTRIBUTES;
}

/* These return 0, and count a loss, if there is no room for another. */
uint32_t site_of(uint64_t stack, uint32_t type, bool is_object);
/* The site of the same type as another, on a stack. */
uint32_t site_like(uint64_t stack, uint32_t model);

/* In a recording without end, a site that has had no block for long is used again. */
void site_count_block(uint32_t site, int step);
/* Makes it lead to no site that has been used again, nor to a stack that ingest has forgotten. */
struct glance sites_keep_fresh(struct glance glance);

/* No thread may be using them, nor the ways that lead to them until those are forgotten too. */
void sites_forget(void);

HOT bool is_pythons(enum allocator allocator)
{
    return allocator == BY_PYMEM || allocator == BY_PYOBJECT;
}

/* How a hook was reached. Without a fingerprint, the key and the origin are 0. */
struct way {
    uint64_t key;
    uint32_t origin; /* The innermost native frames, which tell what kind of block is wanted. */
    enum allocator allocator;
};

/* What has been learnt of an origin's blocks. */
union lesson {
    struct {
        uint64_t origin : 32, model : SITE_BITS, failures : 8; /* The model is a site, or 0. */
    };
    uint64_t word;
};

enum { LESSONS_IN_SET = 4 };
extern _Atomic uint64_t origin_lessons[1 << 13][LESSONS_IN_SET];

/* The origin's place, or else one that is free, or the last. An origin's lowest bit is always set.
 */
HOT _Atomic uint64_t *lesson_place(uint32_t origin)
{
    _Atomic uint64_t *place = origin_lessons[origin / 2 % COUNT_OF(origin_lessons)];
    for (int index = 1; index < LESSONS_IN_SET; index++, place++) {
        union lesson lesson = {.word = atomic_load_explicit(place, memory_order_relaxed)};
        if (lesson.origin == origin || !lesson.origin)
            break;
    }
    return place;
}

HOT union lesson origin_lesson(uint32_t origin)
{
    union lesson lesson = {.word =
                               atomic_load_explicit(lesson_place(origin), memory_order_acquire)};
    return lesson.origin == origin ? lesson : (union lesson){.origin = origin};
}

void origin_count_failure(uint32_t origin);
/* Later blocks that come this way get that site, and new ways of this origin its type. */
void way_learn(struct way way, uint32_t site);

/* A word holds a key's upper bits and its site; the lower bits choose the set. */
enum { WAYS_IN_SET = 4 };
extern _Atomic uint64_t known_ways[1 << 15][WAYS_IN_SET];

uint64_t site_stack_here(const struct frame_link *frame);
/* For the glance that was just taken. */
uint32_t site_of_new_way(struct way way, struct glance glance, const struct frame_link *frame);
/* On a stack, with the type that the way's origin has shown. */
uint32_t site_by_origin(struct way way, uint64_t stack);

HOT struct glance glance_here(const struct frame_link *frame)
{
    return this_thread ? shortcut_glance(this_thread, frame, WITHOUT_INTERPRETER, FINGERPRINT_ONLY)
                       : (struct glance){0};
}

HOT struct way way_of(struct glance glance, enum allocator allocator)
{
    uint64_t key = glance.fingerprint + ((uint64_t)glance.origin + allocator) * MIXING_MULTIPLIER;
    return (struct way){
        .key = glance.fingerprint ? key : 0, .origin = glance.origin, .allocator = allocator};
}

/* Or 0. */
HOT uint32_t site_of_known_way(struct way way)
{
    _Atomic uint64_t *set = known_ways[way.key % COUNT_OF(known_ways)];
    for (int index = 0; way.key && index < WAYS_IN_SET; index++) {
        uint64_t word = atomic_load_explicit(&set[index], memory_order_acquire);
        if (__builtin_expect(!((word ^ way.key) >> SITE_BITS), 1))
            return (uint32_t)lowest_bits(word, SITE_BITS);
    }
    return 0;
}
