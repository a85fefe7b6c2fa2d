/* The end of a thread, before which its clocks and all that it still owes are recorded. */
#pragma once

#include "outside/threads.h"

void thread_end(struct thread *thread, uint64_t time);
/* The old program's threads end, and a process begins. */
void threads_note_exec(int pid, const char *name, uint64_t time);
/* Likewise, for a process all of whose CPU time is this program's. */
void threads_note_spawn(int pid, const char *name, uint64_t time);
/* Also ends those that exited a while ago. */
void threads_record_clocks(void);
/* Of all threads together, as far as their clocks have been recorded. */
uint64_t threads_cpu_time(void);
void threads_end_all(void);
