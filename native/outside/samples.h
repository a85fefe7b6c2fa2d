/* Gives each of the kernel's samples a stack, and records it. */
#pragma once

#include "outside/walk.h"

void samples_take(struct thread *thread, struct outside_sample_record record,
                  struct sampled *sampled);
uint64_t samples_taken(void);
/* Records those that still wait for a stack. */
void samples_end_thread(struct thread *thread);
