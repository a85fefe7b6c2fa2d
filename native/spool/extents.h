/* Finding room in the spool: extents that ingest has done with, or fresh ones. */
#pragma once

#include "spool/format.h"
#include "spool/window.h"

struct extent {
    struct extent_header *header; /* NULL for none */
    uint32_t size;
};

/* Moves the window to an extent that is now the caller's, and has its magic and size. It has
 * `wanted` bytes or more if it can, and `needed` in any case. With no room left, closes the spool.
 */
struct extent extent_take(struct window *window, size_t needed, size_t wanted);
