/* A task, as the methods that measure it see it: a coroutine that a loop runs, or a greenlet. */
#pragma once

#include "agent/capture/process.h"
#include "walk/cpython/frames.h"

/* What each method keeps for a task. They begin as zeros. */
struct calls_notes {
    struct parked_call *parked; /* outermost first */
    uint64_t suspended_at;
    uint32_t thread, depth;
    uint8_t reason;
};
struct locks_notes {
    uintptr_t lock;
    uint64_t began_at;
    uint32_t process;
    bool is_of_greenlet;
};

struct task {
    uint32_t serial; /* this one's alone, in this process */
    struct calls_notes calls;
    struct locks_notes locks;
};

/* As in the spool. */
static inline int64_t task_key(const struct task *task)
{
    return (int64_t)join_halves(process_id(), task->serial);
}

struct suspension {
    enum {
        SUSPENSION_AWAITS,   /* Its frames have left the thread's stack. */
        SUSPENSION_SWITCHES, /* to another greenlet, which has a stack of its own */
        SUSPENSION_GIVES_WAY /* to a task that runs inside it, as an eager one does at first */
    } reason;
    /* If it awaits: its frames, and the future that the innermost one waits for, or 0. */
    const struct python_stack *frames;
    uintptr_t future;
};
