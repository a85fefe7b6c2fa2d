/* A site is a stack and a type, under a number that is small enough to keep with every block. */
#pragma once

#include "agent/capture/shortcut.h"
#include "methods/heap/block.h"

struct site {
    uint64_t stack;
    uint32_t type, next_in_bucket;
    /* Otherwise its blocks are buffers, and the type is their owner's or their allocator's. */
    bool is_object;
    /* For objects: where they start in their block, their type, and when that was last known. */
    _Atomic uint8_t prefix;
    _Atomic uint32_t type_generation;
    _Atomic uintptr_t type_address;
};

enum { SITE_CHUNK = 1 << 11 };
extern struct site *_Atomic site_chunks[];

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

extern _Atomic uint64_t origin_lessons[1 << 14];

HOT union lesson origin_lesson(uint32_t origin)
{
    /* An origin's lowest bit is always set. */
    union lesson lesson = {
        .word = atomic_load_explicit(&origin_lessons[origin / 2 % COUNT_OF(origin_lessons)],
                                     memory_order_relaxed)};
    return lesson.origin == origin ? lesson : (union lesson){.origin = origin};
}

void origin_count_failure(uint32_t origin);
/* Later blocks that come this way get that site, and new ways of this origin its type. */
void way_learn(struct way way, uint32_t site);

/* A word holds a key's upper bits and its site; the lower bits choose the set. */
enum { WAYS_IN_SET = 4 };
extern _Atomic uint64_t known_ways[1 << 15][WAYS_IN_SET];

uint32_t site_of_new_way(struct way way, uint64_t fingerprint);

HOT uint32_t site_here(struct way *way, const struct frame_link *frame, uint64_t time)
{
    struct thread *thread = this_thread;
    uint64_t fingerprint =
        thread ? shortcut_fingerprint(thread, frame, WITHOUT_INTERPRETER, time) : 0;
    if (__builtin_expect(fingerprint != 0, 1)) {
        way->origin = native_trail_origin(&thread->native_trail);
        way->key = fingerprint_extend(fingerprint, (uint64_t)way->origin + way->allocator);
        _Atomic uint64_t *set = known_ways[way->key % COUNT_OF(known_ways)];
        for (int index = 0; index < WAYS_IN_SET; index++) {
            uint64_t word = atomic_load_explicit(&set[index], memory_order_acquire);
            if (__builtin_expect(!((word ^ way->key) >> SITE_BITS), 1))
                return (uint32_t)lowest_bits(word, SITE_BITS);
        }
    }
    return site_of_new_way(*way, fingerprint);
}
