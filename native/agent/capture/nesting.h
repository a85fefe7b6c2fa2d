/* Which interpreter a thread runs in, where there are several, and from which frames of others. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct nesting {
    uintptr_t inner_state;
    uint64_t outer_fingerprint;
    bool is_known;
    uintptr_t own_state, running_state; /* as they were at the last look */
    uint64_t next_look;                 /* ticks */
};

/* For the calling thread. False if only a full walk can tell. */
bool nesting_update(struct nesting *nesting, uintptr_t own_state);
