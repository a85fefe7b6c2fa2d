/* Reads of this process's memory by copying, for what another thread may unmap at any moment. */
#pragma once

#include "base/memory.h"

struct copied_memory {
    struct memory memory;
    int pid;
    size_t used;
    struct copied_block {
        uintptr_t number;
        const uint8_t *bytes;
    } blocks[128];
    uint8_t arena[192 << 10];
};

/* Call before each walk. It forgets what it has read. */
struct memory *copied_memory_begin(struct copied_memory *copied, int pid);
