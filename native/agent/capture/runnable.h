/* How long a thread has waited for a processor, by the scheduler's own count. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A thread's clocks when the agent began to follow it. */
struct runnable_start {
    uint64_t time, cpu_time, waited;
};

void runnable_begin(struct runnable_start *start, int tid, uint64_t cpu_time, bool has_past);

/* The wait since then. False if it cannot be read, or is certain to be too short to matter. */
bool runnable_read(const struct runnable_start *start, int tid, uint64_t cpu_time,
                   uint64_t *waited);
