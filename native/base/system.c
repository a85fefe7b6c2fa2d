#include "base/system.h"

#include <dlfcn.h>
#include <sys/auxv.h>

/* Hooks run before any constructor, so it is read when first needed. */
size_t page_bytes(void)
{
    static size_t known;
    return known ? known : (known = getauxval(AT_PAGESZ));
}

int (*read_clock)(clockid_t, struct timespec *) = clock_gettime;

/* Sanitizers and libfaketime replace clock_gettime, so take the C library's own. */
void find_clock(void)
{
    void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (libc)
        *(void **)&read_clock = dlsym(libc, "clock_gettime");
}

uint64_t now(void)
{
    struct timespec time;
    read_clock(CLOCK_MONOTONIC, &time);
    return nanoseconds(time);
}
