/* CPU sampling of the calling thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>

void cpu_start(void);
void cpu_stop(void);
/* Stops, and notes that the thread goes unsampled until it starts again. */
void cpu_yield(void);
/* For the end of a handler that blocks the agent's signal: a sample that is pending belongs to the
 * handler, and not to the code that it will interrupt. */
void cpu_note_held_up(void);
void cpu_forget(void);
bool cpu_take_signal(const siginfo_t *info, const ucontext_t *context);
