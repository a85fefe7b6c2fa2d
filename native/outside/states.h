/* What threads do while they are off the processor. It only reads, and disturbs none of them. */
#pragma once

#include "outside/threads.h"

/* Returns false while there are threads that it has yet to look at. */
bool states_poll(void);
void states_end_thread(struct thread *thread, uint64_t time);
