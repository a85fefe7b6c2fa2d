/* Keeps CPython from reusing dead objects behind its allocators' back, which would leave each new
 * object with the line that made an older one. All of these need the GIL. */
#pragma once

#include <stdbool.h>

/* Makes some objects, so not for the inside of an allocator. */
void free_lists_close(void);
void free_lists_reopen(void);

/* Set where lists open by themselves: after a full collection, or with each new thread. */
extern bool free_lists_need_watching;
void free_lists_watch(void);
