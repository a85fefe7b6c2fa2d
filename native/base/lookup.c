#include "base/lookup.h"

#include <stddef.h>

/* The program must not find the agent's failure in dlerror. */
static void *lookup_in(void *handle, const char *name)
{
    void *function = dlsym(handle, name);
    if (!function)
        dlerror();
    return function;
}

void *lookup_anywhere(const char *name)
{
    return lookup_is_possible() ? lookup_in(RTLD_DEFAULT, name) : NULL;
}

void *lookup_global(const char *name)
{
    return lookup_is_possible() ? lookup_in(dlopen(NULL, RTLD_LAZY), name) : NULL;
}

void *lookup_in_c_library(const char *name)
{
    static void *library;
    if (!library && lookup_is_possible())
        library = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    return library ? lookup_in(library, name) : NULL;
}
