#include "spool/window.h"

#include "spool/spool.h"

/* Bounds the address space that a move borrows. */
enum { LONGEST_HOP = 16 << 20 };

static bool open_on_header(struct window *window)
{
    window->start = resize_pages(spool, 0, page_bytes());
    if (!window->start)
        return false;
    window->bytes = page_bytes();
    SYSCALL(SYS_madvise, window->start, window->bytes, MADV_DONTFORK);
    return true;
}

static bool resize(struct window *window, size_t bytes)
{
    char *moved = resize_pages(window->start, window->bytes, bytes);
    if (!moved)
        return false;
    window->start = moved;
    window->bytes = bytes;
    return true;
}

/* A later part of the file is reached by growing the mapping and dropping its front. */
static bool hop_towards(struct window *window, uint64_t offset, size_t bytes)
{
    uint64_t hop = offset - window->offset < LONGEST_HOP ? offset - window->offset : LONGEST_HOP;
    while (hop && !resize(window, hop + bytes))
        hop = page_floor(hop / 2);
    if (!hop)
        return false;
    release_pages(window->start, hop);
    *window = (struct window){
        .start = window->start + hop, .offset = window->offset + hop, .bytes = bytes};
    return true;
}

void *window_move(struct window *window, uint64_t offset, size_t bytes)
{
    uint64_t first_page = page_floor(offset);
    size_t span = page_ceiling(offset + bytes) - first_page;
    if (first_page < window->offset) /* A mapping cannot grow backwards. */
        window_close(window);
    if (!window->start && !open_on_header(window))
        return NULL;
    while (window->offset < first_page)
        if (!hop_towards(window, first_page, span))
            return NULL;
    if (window->bytes != span && !resize(window, span))
        return NULL;
    return window->start + (offset - first_page);
}

void window_close(struct window *window)
{
    if (window->start)
        release_pages(window->start, window->bytes);
    *window = (struct window){0};
}
