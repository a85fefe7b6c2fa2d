/* The one path from "something happened here" to a stack id in the spool. */
#pragma once

#include "capture/lane.h"
#include "capture/thread.h"

/* Walks the calling thread's stack from the given registers. The lane keeps the frames. */
uint64_t capture_stack(struct lane *lane, struct thread *thread, const struct registers *registers);
