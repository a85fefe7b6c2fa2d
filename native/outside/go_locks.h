/* Waits for Go's sync.Mutex and sync.RWMutex. A goroutine parks without the kernel's knowledge, so
 * they are sampled from the runtime's table of semaphores. Like other sampled waits, they begin and
 * end half-way between two polls. */
#pragma once

#include "outside/threads.h"

void go_locks_poll(void);
/* Ends the process's waits, and frees what was kept of it. */
void go_locks_end(struct process *process, uint64_t time);
