/* Hooks on the locks of OpenMP's runtimes. */
#pragma once

#include <stdbool.h>

/* Hooks every runtime that is loaded. Returns whether there are new hooks to bind. */
bool openmp_choose_hooks(void);
/* Hooks the runtime that this code is in, if it is in one. */
void openmp_note_new_thread(void *(*routine)(void *));
