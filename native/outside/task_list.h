/* Finds asyncio's tasks in a process that runs on meanwhile, so some may be missed or stale. */
#pragma once

#include "outside/threads.h"

/* `name` is a str, or an int that stands for "Task-N". `thread_state` is 0 if nothing tells which
 * thread's the task is. */
typedef void task_visitor(void *context, uintptr_t coroutine, uintptr_t name,
                          uintptr_t thread_state);
void task_list_visit(struct process *process, task_visitor *visit, void *context);

/* 0 if the object is no task. */
uintptr_t task_coroutine(struct python_reader reader, uintptr_t task);
