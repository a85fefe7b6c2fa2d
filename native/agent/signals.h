/* Shares AGENT_SIGNAL with the program, which sees the handler and mask that it set. */
#pragma once

#include <signal.h>
#include <stdbool.h>

void signals_install(void);
/* Gives the signal back to the program, until it is installed again. */
void signals_remove(void);

/* Returns whether the thread can receive the agent's signals. */
bool signals_begin_thread(void);

bool signals_blocked_for_program(void);

/* Around an exec or a spawn: the new program inherits what the program set, not the agent. */
void signals_lend(void);
void signals_reclaim(void);

/* sigaction, the kinds of `signal`, and pthread_sigmask, as the program calls them. */
int signals_set_action(int number, const struct sigaction *action, struct sigaction *previous);
typedef sighandler_t handler_setter(int number, sighandler_t handler);
sighandler_t signals_set_handler(int number, sighandler_t handler, int flags, handler_setter *real);
int signals_set_mask(int how, const sigset_t *set, sigset_t *previous);

/* In a recording that began inside the program: whether a signal only asks an older thread in. */
extern bool (*signals_take_invitation)(const siginfo_t *info);
