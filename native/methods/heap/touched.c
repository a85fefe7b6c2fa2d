#include "methods/heap/touched.h"

#include "base/array.h"
#include "base/pages.h"

#include <stdatomic.h>

/* A bit for each page, in tables that are made when first needed. They take no lock, so that a
 * forked child can go on with them. */
enum { PAGES_IN_TABLE = 1 << 22, PAGES_AT_ONCE = 1024 };
static _Atomic uint8_t *_Atomic tables[(1ul << USER_ADDRESS_BITS) / SMALLEST_PAGE / PAGES_IN_TABLE];

static _Atomic uint8_t *byte_for(uintptr_t page, bool may_create)
{
    if (page / PAGES_IN_TABLE >= COUNT_OF(tables))
        return NULL;
    _Atomic uint8_t *_Atomic *table = &tables[page / PAGES_IN_TABLE];
    _Atomic uint8_t *fresh = *table || !may_create ? NULL : allocate_pages(PAGES_IN_TABLE / 8);
    if (fresh && !atomic_compare_exchange_strong(table, &(_Atomic uint8_t *){NULL}, fresh))
        release_pages((void *)fresh, PAGES_IN_TABLE / 8);
    return *table ? *table + page % PAGES_IN_TABLE / 8 : NULL;
}

static uint8_t bit_for(uintptr_t page)
{
    return (uint8_t)(1 << page % 8);
}

static bool is_remembered(uintptr_t page)
{
    _Atomic uint8_t *byte = byte_for(page, false);
    return byte && *byte & bit_for(page);
}

/* Sums what `visit` returns for each whole page in the range. */
static int64_t sum_over_pages(uintptr_t start, size_t size,
                              int64_t (*visit)(uintptr_t page, bool is_resident))
{
    int64_t sum = 0;
    uint8_t states[PAGES_AT_ONCE];
    uintptr_t end = (start + size) / page_bytes();
    for (uintptr_t page = page_ceiling(start) / page_bytes(); page < end; page += PAGES_AT_ONCE) {
        size_t count = end - page < PAGES_AT_ONCE ? end - page : PAGES_AT_ONCE;
        if (SYSCALL(SYS_mincore, page * page_bytes(), count * page_bytes(), states) != 0)
            break;
        for (size_t i = 0; i < count; i++)
            sum += visit(page + i, states[i] & 1);
    }
    return sum;
}

static int64_t remember(uintptr_t page, bool is_resident)
{
    _Atomic uint8_t *byte = is_resident ? byte_for(page, true) : NULL;
    if (byte && !(*byte & bit_for(page)))
        *byte |= bit_for(page);
    return 0;
}

void touched_remember(uintptr_t start, size_t size)
{
    sum_over_pages(start, size + page_bytes() - 1, remember);
}

void touched_forget(uintptr_t start, size_t size)
{
    uintptr_t end = (start + size) / page_bytes();
    for (uintptr_t page = start / page_bytes(); page < end; page++) {
        _Atomic uint8_t *byte = byte_for(page, false);
        if (!byte) /* On to the next table. */
            page |= PAGES_IN_TABLE - 1;
        else if (*byte & bit_for(page))
            *byte &= (uint8_t)~bit_for(page);
    }
}

static int64_t bytes_if_untouched(uintptr_t page, bool is_resident)
{
    return is_resident || is_remembered(page) ? 0 : (int64_t)page_bytes();
}

int64_t touched_count_others(uintptr_t start, size_t size)
{
    return sum_over_pages(start, size, bytes_if_untouched);
}
