/* Records a stack by adding to one whose id the Python trail knows, at a cost that does not grow
 * with its depth. The interpreter's own frames are left out. Both trails are up to date. */
#pragma once

#include "agent/capture/thread.h"

/* 0 if it takes a whole walk. */
uint64_t new_frames_capture(struct lane *lane, struct thread *thread);

/* Notes in the trail the ids of the stack that the lane has just written. */
void new_frames_remember(const struct lane *lane, struct thread *thread);
