/* What the hooks tell the methods that are switched on. All act on the calling thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Ignored by default, so one that outlives an exec cannot kill the new program. */
enum { AGENT_SIGNAL = SIGURG };

/* Also in a forked child. */
void probes_begin_process(void);
/* An interpreter has been loaded since, and is about to start. */
void probes_load_python(void);
/* In an interpreter that is under way, with the GIL. So many innermost frames are the API's. */
void probes_enter_python(size_t skipped_frames);
void probes_leave_python(void);
/* Also before an exec, which may fail. */
void probes_end_process(void);
/* Takes that back, after an exec that failed. */
void probes_continue_process(void);

void probes_begin_thread(void);
void probes_end_thread(void);

/* In a forked child, where timers and events were not inherited. */
void probes_forget_thread(void);

/* While the program needs AGENT_SIGNAL for itself, or is about to exec. */
void probes_hold_signals(void);
void probes_release_signals(void);

/* Returns false if the signal is the program's. */
bool probes_take_signal(const siginfo_t *info, const ucontext_t *context);

/* Around work that one method does through the program's functions, and others must not count. */
void probes_set_own_work(bool is_own);

/* The ticks since `start` went to one method's probe, and are overhead to those that keep time. */
void probes_discount(uint64_t start);
