/* What threads do while they are off the processor. It only reads, and disturbs none of them. */
#pragma once

#include "outside/threads.h"

void states_poll(void);
void states_end_thread(struct thread *thread);
