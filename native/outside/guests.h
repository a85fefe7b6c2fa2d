/* A guest is a program that the agent cannot enter, started by one that it is in. The sampler
 * records it, and all that it starts, as if there were no agent. See recorder/guests.py. */
#pragma once

#include "outside/request.h"

/* The process is about to become a guest, by the attempt that the agent recorded with this id. */
void guests_expect(int pid, uint32_t exec_id);
/* That id, once; or 0 if the process was not expected. */
uint32_t guests_take(int pid);
bool guests_are_expected(void);
/* For want of perf events to tell of it: calls `arrive` with each that has left its old program. */
void guests_look_for_execs(void (*arrive)(int pid));
