/* Which pages have been used. The kernel knows those in RAM, but forgets one that is handed back.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sums what `visit` returns for each whole page in the range that is mapped. */
int64_t sum_over_pages(uintptr_t start, size_t size,
                       int64_t (*visit)(uintptr_t page, bool is_resident));

/* Before the pages are handed back. */
void touched_remember(uintptr_t start, size_t size);
/* For a new block at these addresses. */
void touched_forget(uintptr_t start, size_t size);
/* The bytes of the whole pages in the range that are neither in RAM nor remembered. */
int64_t touched_count_others(uintptr_t start, size_t size);
/* The bytes of the range's whole pages that are in RAM now. */
int64_t touched_count_resident(uintptr_t start, size_t size);

/* For a sparse set of pages. */
enum { PAGE_TABLE_BITS = 22 };
