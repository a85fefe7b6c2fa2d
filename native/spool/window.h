/* A mapping of some part of the spool, which can be moved without a descriptor. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct window {
    char *start; /* NULL while it is closed */
    uint64_t offset;
    size_t bytes;
};

/* Returns where those bytes of the file now are, or NULL if there is no address space. A forked
 * child does not inherit them. */
void *window_move(struct window *window, uint64_t offset, size_t bytes);
void window_close(struct window *window);
