/* A thread that a stop has let go takes any signal that waits, once it gets a processor. A
 * bystander that was woken for that signal would then fail with EINTR, unseen. So these are kept
 * track of. */
#pragma once

#include <stdbool.h>

/* While it is still stopped. */
void resumed_add(int pid, int tid);
bool resumed_have_all_run(int pid, int except_tid);
