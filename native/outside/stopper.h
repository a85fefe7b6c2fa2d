/* The process that traces for stops.c. It outlives its parent for as long as a thread needs it. */
#pragma once

#include "base/system.h"

enum { MOST_BYSTANDERS = 32, LONGEST_STOP = 250000000 };

struct stop_request {
    int pid, tid;
    int cpu; /* the caller's, which stop_thread fills in */
    /* The kernel keeps even an ignored signal for a traced thread, and while that is stopped, wakes
     * another for it. Name those that may be in a call for which is_fragile_call holds. */
    size_t bystander_count;
    int bystanders[MOST_BYSTANDERS];
};

enum stop_outcome {
    STOP_MADE,
    STOP_NOT_RUNNING, /* It has ended, or is blocked and can be read as it is. */
    STOP_REFUSED,     /* ptrace is denied, or the thread has a tracer. */
    STOP_TOO_SLOW,    /* It, or one that was stopped before, has yet to get a processor. */
};

struct stop {
    enum stop_outcome outcome;
    uint64_t time;
    struct registers registers;
    struct traced_call call;
};

/* Answers each request with a stop, and ends that at the next message. Signals must be blocked. */
_Noreturn void stopper_run(int descriptor);
