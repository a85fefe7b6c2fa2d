/* The type that owns a buffer, such as a list's items or an array's data.
 *
 * The owner is at hand when its buffer is allocated, in a register or on the stack, and points at
 * the buffer soon after. What one buffer shows holds for all that have its origin. */
#pragma once

#include "methods/heap/types.h"

/* An origin that has shown no type in so many tries makes blocks that have none. */
enum { MOST_FAILURES = 8 };

void owners_begin_search(struct owner_search *search, const struct block *buffer, struct way way);

/* At a later call of an allocator, which may have made the owner's block; a free passes 0. No block
 * may be held. */
void owners_look(struct owner_search *search, struct account *account, uintptr_t new_block);
