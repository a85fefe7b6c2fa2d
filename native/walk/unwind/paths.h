/* Searches the ways that control can take through machine code, depth first and within a budget. It
 * keeps only the turns of the present path, since it may run on a small signal stack. */
#pragma once

#include "arch/arch.h"
#include "base/memory.h"

enum { MOST_TURNS = 256, SEEN_BITS = 1 << 13 };

struct code_reader {
    struct memory *memory;
    int budget; /* of instructions */
    uintptr_t block_start;
    const uint8_t *block;
};

struct path_search {
    struct code_reader *code;
    uintptr_t start;
    uintptr_t goal; /* where a path ends too, or 0 */
    bool passes_calls;

    /* The present path ends at this instruction. */
    uintptr_t end;
    struct instruction last;

    size_t turn_count;
    int32_t other_ways[MOST_TURNS]; /* from the start */
    bool is_second_way[MOST_TURNS];
    uint8_t seen[SEEN_BITS / 8];
};

/* Moves on to the next path that reaches the goal, leaves the code or comes to a dead end. */
bool path_search_next(struct path_search *search);

/* Goes along the present path again. Begin with `{search, search->start}`. */
struct path_replay {
    const struct path_search *search;
    uintptr_t at;
    size_t turn;
};

/* Gives each instruction before the last one. At the end `at` is the path's end, unless the budget
 * ran out or the code has changed. */
bool path_replay_next(struct path_replay *replay, struct instruction *instruction);
