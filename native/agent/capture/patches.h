/* The interpreter's function pointers that the agent has replaced, so that it can leave a process
 * as it found it, and come back. */
#pragma once

/* Stores the replacement. The slot is a pointer to a function pointer. */
void patch_pointer(void *slot, void *replacement);

/* With the GIL. Each passes over a slot that something else has changed since. */
void patches_undo(void);
void patches_redo(void);
