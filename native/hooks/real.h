/* The functions that the hooks stand in front of. */
#pragma once

/* Takes no lock and allocates nothing, unlike dlsym: allocators call the hooks as they start. */
void *find_real(const char *name);

#define REAL(name) \
    __extension__({ \
        static __typeof__(name) *found; \
        __builtin_expect(!!found, 1) ? found : (found = find_real(#name)); \
    })
