/* Records a stack by adding to one whose id the Python trail knows, at a cost that does not grow
 * with its depth. The interpreter's own frames are left out. Both trails are up to date. */
#pragma once

#include "agent/capture/python.h"

/* Without an end, ingest may have forgotten the stacks that the trail knows. */
static inline bool new_frames_may_extend(void)
{
    return own_python && !settings.is_endless;
}

/* 0 if it takes a whole walk. */
uint64_t new_frames_capture(struct lane *lane, struct thread *thread);

/* Notes in the trail the ids of the stack that the lane has just written. */
void new_frames_remember(const struct lane *lane, struct thread *thread);

/* The same in two halves, after a glance from the interpreter itself, for which the native trail
 * need not catch up. Between them, the caller's own misses of the cache overlap with the stack's.
 */
struct new_frames {
    uint64_t stack; /* 0 if this way cannot tell it, and then no end must follow */
    uint64_t base;
    struct lane *lane;
};

struct new_frames new_frames_begin(struct thread *thread);
void new_frames_end(struct thread *thread, const struct new_frames *frames);
