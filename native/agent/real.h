/* The functions that the hooks stand in front of. */
#pragma once

#include <link.h>
#include <stdatomic.h>

/* The functions whose callers were turned to a hook after they had been loaded. */
enum { MOST_REBOUND = 320 };
extern struct rebound {
    char name[48];
    uintptr_t real, hook;
} rebound[MOST_REBOUND];
extern _Atomic size_t rebound_count;

const struct link_map *own_link(void);
/* The first from `link` on, which is moved to the object that has it. */
Elf64_Sym *find_definition(const struct link_map **link, const char *name);

const struct link_map *real_provider(const char *name);
/* Takes no lock and allocates nothing, unlike dlsym: allocators call the hooks as they start. */
void *find_real(const char *name);
/* The version of it that only old programs call. */
void *find_outdated_real(const char *name);
/* Sets `found`, if there is such a function. If not, as on an old glibc, the result fails with
 * ENOSYS, and the next call looks again: libpthread may have come by then. */
void *find_real_or_failing(void **found, const char *name);

#define REAL(name) \
    __extension__({ \
        static void *found; \
        (__typeof__(name) *)(__builtin_expect(!!found, 1) ? found \
                                                          : find_real_or_failing(&found, #name)); \
    })
