/* The Python type of a block.
 *
 * An object is counted under the type that last came its way, and checked when it is freed or the
 * thread makes another, by when its header has been written. PyRefTracer would tell as much from
 * 3.13, but there is only one, and tracemalloc takes it. */
#pragma once

#include "agent/capture/python.h"
#include "methods/heap/account.h"
#include "methods/heap/sites.h"

enum { HEADER_PART = 16, LONGEST_PREFIX = 2 * HEADER_PART };

struct known_type {
    uint32_t id, prefix; /* the bytes before an object, in its block */
};

/* Moves on whenever the address of a recorded type may be reused. */
extern _Atomic uint32_t freed_type_count;

void types_install(void);

/* False if the address, which may be wild, is no type's. */
bool types_describe(uintptr_t type, struct known_type *known);

/* The type of the object in a block, or 0 if it holds none. The caller holds the block. */
uintptr_t types_find(const struct block *block, struct known_type *known);

/* Moves a block that the caller holds to the site of its true type. */
void types_identify(struct account *account, struct block *block, struct way way);

/* What the header of a block's object will hold, and where, if its site has the right type. */
struct type_guess {
    uintptr_t type; /* 0 if there is no guess */
    const uintptr_t *field;
};

HOT struct type_guess types_guess(const struct block *block)
{
    const struct site *site = site_at(block->site);
    const struct interpreter *python = own_python;
    uintptr_t type = atomic_load_explicit(&site->type_address, memory_order_acquire);
    size_t offset = RELAXED(site->prefix) + (python ? python->at.object_type : 0);
    bool is_sound = RELAXED(site->type_generation) == RELAXED(freed_type_count) &&
                    offset + sizeof type <= block->size;
    return (struct type_guess){.type = is_sound ? type : 0,
                               .field = (const uintptr_t *)(block->address + offset)};
}

/* The caller holds the block. */
HOT bool types_is_as_guessed(struct type_guess guess)
{
    return guess.type && *guess.field == guess.type;
}
