/* A generator's call lasts over all its entries. This keeps what it has taken so far. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* What one call has taken, less overhead, in ticks. */
struct spent {
    int64_t inclusive, exclusive, inclusive_switched, exclusive_switched;
    int64_t suspended; /* the rest of the time since it began */
};

struct suspended_call {
    uintptr_t frame; /* 0 if the place is free */
    uint64_t began_at;
    uint32_t path; /* on which it last ran */
    struct spent spent;
};

/* The place for a frame's call. Another may push it out, and then it goes missing from the figures
 * of single calls. So a task takes its own away while it is suspended. */
struct suspended_call *suspended_place(uintptr_t frame);

/* As an entry ends, at `time`. Returns whether `spent` is now that of the whole call. */
bool suspended_carry_over(uintptr_t frame, uint32_t path, uint64_t time, bool is_resumed,
                          bool is_suspending, struct spent *spent);
