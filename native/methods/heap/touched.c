#include "methods/heap/touched.h"

#include "base/sparse_bits.h"

enum { PAGES_AT_ONCE = 1024 };
static struct sparse_bits handed_back = {.table_bits = PAGE_TABLE_BITS};

int64_t sum_over_pages(uintptr_t start, size_t size,
                       int64_t (*visit)(uintptr_t page, bool is_resident))
{
    int64_t sum = 0;
    uint8_t states[PAGES_AT_ONCE];
    uintptr_t end = (start + size) / page_bytes();
    for (uintptr_t page = page_ceiling(start) / page_bytes(); page < end; page += PAGES_AT_ONCE) {
        size_t count = end - page < PAGES_AT_ONCE ? end - page : PAGES_AT_ONCE;
        /* At a hole the call fails, but has told of the pages before it. */
        enum { UNTOLD = UINT8_MAX };
        memset(states, UNTOLD, count);
        SYSCALL(SYS_mincore, page * page_bytes(), count * page_bytes(), states);
        for (size_t i = 0; i < count && states[i] != UNTOLD; i++)
            sum += visit(page + i, states[i] & 1);
    }
    return sum;
}

static int64_t remember(uintptr_t page, bool is_resident)
{
    return is_resident ? (int64_t)sparse_bits_add(&handed_back, page, page + 1) : 0;
}

void touched_remember(uintptr_t start, size_t size)
{
    sum_over_pages(start, size + page_bytes() - 1, remember);
}

void touched_forget(uintptr_t start, size_t size)
{
    sparse_bits_remove(&handed_back, start / page_bytes(), (start + size) / page_bytes());
}

static int64_t bytes_if_untouched(uintptr_t page, bool is_resident)
{
    return is_resident || sparse_bits_has(&handed_back, page) ? 0 : (int64_t)page_bytes();
}

int64_t touched_count_others(uintptr_t start, size_t size)
{
    return sum_over_pages(start, size, bytes_if_untouched);
}

static int64_t count_if_resident(uintptr_t page, bool is_resident)
{
    (void)page;
    return is_resident;
}

int64_t touched_count_resident(uintptr_t start, size_t size)
{
    return sum_over_pages(start, size, count_if_resident) * (int64_t)page_bytes();
}
