/* A sample on a thread's own stack has no copy of the goroutine's. But at the same moment the
 * kernel followed the frame pointers, which lead there. */
#pragma once

#include "outside/target.h"

struct return_addresses {
    const uint64_t *items; /* one from each link, innermost first */
    size_t count;
};

/* For a walk of the copy that is stuck where Go switched stacks: adds the goroutine's frames, if
 * they are whole. `fp` is the sampled register. */
void go_chain_complete(struct target *target, uintptr_t fp, struct return_addresses chain,
                       struct native_stack *stack);
