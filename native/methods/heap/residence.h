/* How much of the process is in RAM, without what the agent takes. Safe in a signal handler. */
#pragma once

#include "base/system.h"

#include <stdbool.h>

struct residence {
    bool is_known;
    int64_t private, shared; /* anonymous bytes */
    int64_t agents;          /* left out of those */
    uintptr_t heap_end;
};

struct residence residence_read(void);

/* Where the heap of brk ends, which malloc moves without passing a hook. */
uintptr_t residence_heap_end(void);

/* Until the program maps shared memory, all that it has is a spool on tmpfs. */
extern bool residence_counts_shared;

/* One read of a variable may have mapped a huge page of zeros, which would pass for the agent's
 * part of the resident bytes. No other thread may be running. */
void residence_drop_blank_variables(void);
