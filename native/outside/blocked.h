/* Of a blocked thread, the kernel tells only the stack pointer and the pc. */
#pragma once

#include "base/blocked_call.h"
#include "outside/target.h"

/* Goes on with a stack that ends at its first frame, for want of the link register. */
void blocked_complete(struct target *target, const struct registers *registers,
                      struct native_stack *stack);
