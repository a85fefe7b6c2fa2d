/* Runs a path through code on symbols: it tells what each register holds at the end, in terms of
 * the registers and the stack at the start. */
#pragma once

#include "walk/unwind/paths.h"

enum { MOST_LOADS = 2, MOST_STORES = 20 };

/* The register `root` plus offsets[0]; and then, `loads` times, the word there plus the next one.
 * A root above NO_REGISTER is a stack pointer that has been aligned or moved by an unknown size. */
struct symbol {
    uint16_t root, loads;
    int32_t offsets[MOST_LOADS + 1];
};

struct rehearsal {
    struct symbol registers[REGISTER_COUNT];
    struct symbol sp_at_call; /* the highest; its root is NO_REGISTER if there was none */
    bool uses_fp;             /* It reached memory through the frame pointer that it began with. */
    uint16_t last_root;
    size_t store_count;
    struct store {
        struct symbol place, value;
    } stores[MOST_STORES];
};

static inline struct symbol symbol_of(unsigned root)
{
    return (struct symbol){.root = (uint16_t)root};
}

static inline struct symbol symbol_plus(struct symbol symbol, int64_t offset)
{
    bool overflows =
        __builtin_add_overflow(symbol.offsets[symbol.loads], offset, &symbol.offsets[symbol.loads]);
    return overflows || symbol.root == NO_REGISTER ? symbol_of(NO_REGISTER) : symbol;
}

static inline bool symbols_are_equal(struct symbol one, struct symbol other)
{
    return one.root != NO_REGISTER && memcmp(&one, &other, sizeof one) == 0;
}

/* Whether the two lie a known distance apart. */
bool symbol_distance(struct symbol from, struct symbol to, int64_t *distance);

/* Where a value was loaded from. */
struct symbol symbol_source(struct symbol value);

/* Runs the search's present path. False if it could not be read again. */
bool rehearse(const struct path_search *search, bool starts_after_call, struct rehearsal *result);

struct symbol rehearsal_load(const struct rehearsal *rehearsal, struct symbol place);
