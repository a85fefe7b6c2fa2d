/* Finds a frame's link without the frame pointer, which the kernel does not tell for a blocked
 * thread. A frame's unwritten locals are full of links that earlier calls left behind, so a link
 * counts only with evidence from the code. Without any there is none, and the stack is cut. */
#pragma once

#include "walk/unwind/eh_frame.h"

enum { NO_LINK = 0 };

/* The link's address, for the function that `entry` describes. */
uintptr_t frame_link_find(struct memory *memory, const struct unwind_entry *entry, uintptr_t pc,
                          uintptr_t sp);
