/* Checked reads of this process's memory, without a fault handler or a descriptor. */
#pragma once

#include "base/memory.h"

struct own_memory {
    struct memory memory;
    uintptr_t readable_pages[32];
};

/* Call before each walk: a page that was readable last time may be gone. */
struct memory *own_memory_begin(struct own_memory *own);

bool own_memory_is_writable(void *address);
