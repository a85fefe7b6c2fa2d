/* Finding the interpreter before any stack has run through it, and letting it go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Adopts an interpreter that was loaded with the program. Not for a signal handler. */
void python_find(void);
/* The same for one that has code at this address. Returns whether it is the first to be found. */
bool python_find_at(uintptr_t address);

/* Around a dlclose, which goes on calling hooks after it has unmapped a library. An interpreter
 * that is not running may be that library, and must not be read meanwhile. Returns whether to take
 * it back. */
bool python_set_aside(void);

/* On once an interpreter has been found. It keeps frames from being unmapped under a walk. */
void python_watch_arenas(bool is_wanted);
/* Tells a new spool of the interpreter that was found. */
void python_find_again(void);
