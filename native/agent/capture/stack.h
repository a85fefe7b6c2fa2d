/* The one path from "something happened here" to a stack id in the spool. */
#pragma once

#include "agent/capture/lane.h"
#include "agent/capture/thread.h"

/* Walks the calling thread's stack from the given registers. The lane keeps the frames. */
uint64_t capture_stack(struct lane *lane, struct thread *thread, const struct registers *registers);

/* The calling thread's stack, for a hook whose frame is given. 0 if it cannot be recorded. */
uint64_t capture_here(struct thread *thread, const struct frame_link *frame);

/* The same, for one who has just taken a fingerprint, or failed to. */
uint64_t capture_after_fingerprint(struct thread *thread, uint64_t fingerprint, enum detail detail);

/* Records the stack that has one frame more. */
uint64_t stack_extend(uint64_t parent, uint64_t frame);
