/* All the memory that the agent maps, counted so that it stays out of the program's way. */
#pragma once

#include "base/system.h"

/* Zeroed pages, which take no memory until they are touched. NULL if there is no room. */
void *allocate_pages(size_t bytes);
/* The same, for a table that is about to be filled. */
void *allocate_resident_pages(size_t bytes);
/* Pages that every kind of fork hands to the child as zeros: the place for locks. */
void *allocate_pages_wiped_on_fork(size_t bytes);

/* The pages may move. From a size of 0, a shared mapping is duplicated. */
void *resize_pages(void *pages, size_t old_bytes, size_t bytes);
void release_pages(void *pages, size_t bytes);

size_t pages_mapped_bytes(void);
void pages_allow_at_most(size_t bytes);
/* Where to note that the agent had to do without memory that it needed. */
void pages_report_shortage_in(_Atomic uint32_t *flag);
void pages_report_shortage(void);

/* Marks a mapping as the agent's, with advice that shows in /proc/self/smaps. Returns the flags by
 * which it can be known there. */
const char *pages_mark(void *pages, size_t bytes);
/* The agent's zeroed variables, by far the most of its own file's memory. */
struct page_range {
    uintptr_t start;
    size_t bytes;
};
struct page_range pages_of_variables(void);
/* Set after mlockall(MCL_FUTURE), which is not meant for the agent's pages. */
extern bool pages_would_be_locked;
