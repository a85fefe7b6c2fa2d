/* A thread's signal stack is the program's if that can take a signal, and otherwise the agent's.
 * The program sees what it set. */
#pragma once

#include <signal.h>

void signal_stack_begin_thread(void);
void signal_stack_end_thread(void);

/* sigaltstack, as the program calls it. Returns 0 or a negative errno. */
long signal_stack_change(const stack_t *wanted, stack_t *previous);
