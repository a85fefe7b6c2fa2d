/* Objects of one size, without malloc. They never move, and their memory is never given back.
 * The caller keeps threads apart. */
#pragma once

#include "base/pages.h"

#include <string.h>

struct slab {
    void *spare; /* Each that is free has the next one's address in its first word. */
    char *next, *end;
};

/* Zeroed, or NULL if there is no memory. */
static inline void *slab_take(struct slab *slab, size_t size)
{
    enum { CHUNK_BYTES = 256 << 10 };
    void *object = slab->spare;
    if (object) {
        slab->spare = *(void **)object;
        return memset(object, 0, size);
    }
    if ((size_t)(slab->end - slab->next) < size) {
        char *chunk = allocate_pages(CHUNK_BYTES);
        if (!chunk)
            return NULL;
        *slab = (struct slab){.next = chunk, .end = chunk + CHUNK_BYTES};
    }
    slab->next += size;
    return slab->next - size;
}

static inline void slab_give(struct slab *slab, void *object)
{
    *(void **)object = slab->spare;
    slab->spare = object;
}
