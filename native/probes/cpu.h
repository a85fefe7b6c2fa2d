/* CPU sampling of the calling thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>

void cpu_start(void);
void cpu_stop(void);
void cpu_forget(void);
bool cpu_take_signal(const siginfo_t *info, const ucontext_t *context);
