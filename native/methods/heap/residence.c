#include "methods/heap/residence.h"

#include "base/thread_file.h"
#include "methods/heap/tables.h"
#include "methods/heap/touched.h"

bool residence_counts_shared;

uintptr_t residence_heap_end(void)
{
    extern void *__curbrk;
    return (uintptr_t)__curbrk;
}

static int64_t drop_if_blank(uintptr_t page, bool is_resident)
{
    const uintptr_t *words = (const uintptr_t *)(page * page_bytes());
    for (size_t i = 0; is_resident && i < page_bytes() / sizeof *words; i++)
        if (words[i])
            return 0;
    return is_resident ? SYSCALL(SYS_madvise, words, page_bytes(), MADV_DONTNEED) : 0;
}

void residence_drop_blank_variables(void)
{
    sum_over_pages(pages_of_variables().start, pages_of_variables().bytes, drop_if_blank);
}

/* -1 if the field is missing. */
static int64_t bytes_after(const char *text, const char *field)
{
    const char *digit = strstr(text, field);
    if (!digit)
        return -1;
    int64_t kibibytes = 0;
    for (digit += strlen(field) + strspn(digit + strlen(field), " \t");
         *digit >= '0' && *digit <= '9'; digit++)
        kibibytes = kibibytes * 10 + (*digit - '0');
    return kibibytes << 10;
}

struct residence residence_read(void)
{
    char text[2048];
    /* Its caches are touched a page here and a page there. */
    const struct page_range variables = pages_of_variables();
    int64_t agents = tables_bytes() + touched_count_resident(variables.start, variables.bytes);
    /* The thread's own file, since the first thread may have ended. */
    read_thread_file((int)SYSCALL(SYS_gettid), "status", text, sizeof text);
    int64_t private = bytes_after(text, "\nRssAnon:"), shared = bytes_after(text, "\nRssShmem:");
    return (struct residence){.is_known = private >= 0 && shared >= 0,
                              .private = private - agents,
                              .shared = residence_counts_shared ? shared : 0,
                              .agents = agents,
                              .heap_end = residence_heap_end()};
}
