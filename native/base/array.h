/* Arrays that grow without malloc. They may move when they do. */
#pragma once

#include "base/pages.h"

struct pages {
    void *start;
    size_t bytes;
};

/* New bytes are zero. On failure the array stays as it was. */
static inline bool pages_reserve(struct pages *pages, size_t needed)
{
    if (needed <= pages->bytes)
        return true;
    size_t bytes = pages->bytes ? pages->bytes : 4 * SMALLEST_PAGE;
    while (bytes < needed)
        bytes *= 2;
    void *start =
        pages->start ? resize_pages(pages->start, pages->bytes, bytes) : allocate_pages(bytes);
    if (start)
        *pages = (struct pages){.start = start, .bytes = bytes};
    else
        pages_report_shortage();
    return start != NULL;
}

static inline void pages_release(struct pages *pages)
{
    if (pages->start)
        release_pages(pages->start, pages->bytes);
    *pages = (struct pages){0};
}
