/* The Python interpreter of this process, if it has one. */
#pragma once

#include "capture/lane.h"
#include "capture/thread.h"

/* NULL until a stack has run through an interpreter that Cutaway knows. */
extern const struct interpreter *_Atomic own_python;

/* Returns whether the image is such an interpreter, and starts to follow it if so. */
bool python_adopt(struct lane *lane, const struct image *image);
void python_forget(void);

/* Fills lane->python with the calling thread's frames. */
void python_capture(struct lane *lane, struct thread *thread);

bool python_thread_is_collecting(struct lane *lane, const struct thread *thread);

/* Records the name of the threading.Thread whose method runs in a frame, if it is one. `digest`
 * remembers the last name, so that it is not recorded again. */
void python_name_thread(struct lane *lane, uintptr_t frame, uint32_t thread_id, uint64_t *digest);
