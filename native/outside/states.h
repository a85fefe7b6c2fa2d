/* What threads do while they are off the processor. It only reads, and disturbs none of them. */
#pragma once

#include "outside/tasks.h"

void states_poll(void);
void states_end_task(struct task *task);
