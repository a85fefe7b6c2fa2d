/* Follows the tasks of asyncio, on any loop, and of trio. Without the lock. */
#pragma once

#include <stdint.h>

void coroutines_import_module(const char *name);

/* The current strand has made a task of this object. */
void coroutines_note_task(uintptr_t coroutine);
