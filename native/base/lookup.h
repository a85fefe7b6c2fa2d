/* Asks the loader for functions. Before glibc 2.34 that takes libdl, which the agent does not bring
 * along: the program's loader might find the libdl of another glibc. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>

#pragma weak dlopen
#pragma weak dlsym
#pragma weak dlerror

/* Without libdl, nothing is found. Every Python and every sanitizer has it. */
static inline bool lookup_is_possible(void)
{
    return dlopen && dlsym && dlerror;
}

void *lookup_anywhere(const char *name);
/* Leaves out an agent that was loaded late. */
void *lookup_global(const char *name);
void *lookup_in_c_library(const char *name);
