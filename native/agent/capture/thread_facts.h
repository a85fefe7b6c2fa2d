/* What the spool is told of a thread: its start, its names and its clocks. */
#pragma once

#include "agent/capture/thread.h"

/* Makes an entry the calling thread's. Its stack bounds must be set. */
void thread_begin(struct thread *thread);
void thread_end(void);

/* Records the thread's CPU time so far, which the samples are reconciled with. */
void thread_record_clock(struct lane *lane, const struct thread *thread, enum clock_role role);
void thread_record_own_clock(enum clock_role role);
void threads_record_clocks(enum clock_role role);

/* Records the calling thread's names if they changed. The lane may hold its Python frames. */
void thread_record_names(struct lane *lane, struct thread *thread);
