/* Nothing lists greenlets, so they are looked for among all the objects of the garbage collector.
 */
#pragma once

#include "outside/threads.h"

/* Shows `visit` each object of the type or its subclasses, perhaps twice. Returns false if some may
 * have been missed, as all are in a free-threaded build, which keeps no such lists. */
EXPORT bool cutaway_dump_find_greenlets(struct process *process, uintptr_t type,
                                        void (*visit)(uintptr_t object));
