/* The threads that were there when a recorder attached. They are told of at once, as some may never
 * run, and each takes up its id when it does. */
#pragma once

#include "agent/capture/thread.h"

/* Before any is adopted. */
void elders_greet(void);
void elders_each(void (*visit)(int tid));
/* The id that the calling thread was given, or 0. */
uint32_t elders_claim(int tid);
/* Records the clocks of those that never ran. Returns whether there are any. */
bool elders_record_last_clocks(void);
