/* The bytes of an object and of the buffers that are its alone. */
#pragma once

#include "methods/heap/graph_layouts.h"

struct allocation {
    uint64_t stack;
    int64_t bytes; /* 0 if the recording has no live block there */
};

struct allocation allocation_at(uintptr_t address);
/* The same, but nothing for a block that is an object. */
struct allocation buffer_at(uintptr_t address);

/* Adds them to a node. What is older than the recording, or was not sampled, is worked out from its
 * type. `own` is the object's block. */
void sizes_count(uintptr_t object, const struct layout *layout, struct allocation own,
                 uint32_t node);
