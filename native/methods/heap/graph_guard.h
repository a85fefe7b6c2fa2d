/* The search follows pointers that native code made, and one may be wild. */
#pragma once

#include <stdbool.h>

/* Between these, the program's handlers for faults still serve its other threads. */
void guard_begin(void);
void guard_end(void);

/* Returns false if the work was abandoned at a fault. It must hold no lock. */
bool guard_run(void (*work)(void *), void *argument);
