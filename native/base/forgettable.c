#include "base/forgettable.h"

#include "base/system.h"

extern const struct forgettable __start_cutaway_forgettable[]
    __attribute__((visibility("hidden"), weak));
extern const struct forgettable __stop_cutaway_forgettable[]
    __attribute__((visibility("hidden"), weak));

void forget_variables(void)
{
    for (const struct forgettable *each = __start_cutaway_forgettable;
         each < __stop_cutaway_forgettable; each++) {
        uintptr_t start = (uintptr_t)each->start, end = start + each->bytes;
        uintptr_t first_page = page_ceiling(start), last_page = page_floor(end);
        /* Locked pages cannot be dropped. */
        if (first_page >= last_page ||
            SYSCALL(SYS_madvise, first_page, last_page - first_page, MADV_DONTNEED) != 0)
            first_page = last_page = end;
        memset(each->start, 0, first_page - start);
        memset((void *)last_page, 0, end - last_page);
    }
}
