/* A few functions of the C library have an older version that behaves differently. A hook without
 * a version would take the calls of both, so these hooks get the newer (versions.map), and calls of
 * the older pass by. */
#pragma once

#include "agent/real.h"
#include "base/system.h"

#ifdef FIRST_GLIBC_VERSION
/* Six words carry the arguments of each. */
#define KEEP_FIRST_VERSION(name) \
    EXPORT long first_##name(long a, long b, long c, long d, long e, long f); \
    long first_##name(long a, long b, long c, long d, long e, long f) \
    { \
        static __typeof__(first_##name) *real; \
        if (!real) \
            *(void **)&real = find_outdated_real(#name); \
        return real(a, b, c, d, e, f); \
    } \
    __asm__(".symver first_" #name ", " #name "@" FIRST_GLIBC_VERSION);
#else /* The processor is younger than those versions. */
#define KEEP_FIRST_VERSION(name)
#endif
