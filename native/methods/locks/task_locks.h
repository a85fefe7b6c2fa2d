/* The locks and semaphores for which a task waits, while its thread goes on. */
#pragma once

#include "agent/method.h"

void task_locks_import_module(const char *name);
enum interest task_locks_start_function(const struct function_start *start);
void task_locks_suspend(struct task *task, const struct suspension *suspension);
void task_locks_resume(struct task *task, bool is_cancelled);
void task_locks_forget(struct task *task);
/* With the GIL, and without the strands' lock, after any of those three. */
void task_locks_mind_watch(void);
