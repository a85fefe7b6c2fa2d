/* Reading files without the C library. */
#pragma once

#include "base/system.h"

static inline bool read_at(long file, void *out, size_t size, uint64_t offset)
{
    return SYSCALL(SYS_pread64, file, out, size, offset) == (long)size;
}
