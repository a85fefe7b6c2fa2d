/* Shares AGENT_SIGNAL with the program, which sees the handler and mask that it set. */
#pragma once

#include <stdbool.h>

void signals_install(void);

/* Returns whether the thread can receive the agent's signals. */
bool signals_begin_thread(void);

bool signals_blocked_for_program(void);

/* Around an exec or a spawn: the new program inherits what the program set, not the agent. */
void signals_lend(void);
void signals_reclaim(void);
