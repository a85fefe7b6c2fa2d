#include "base/pages.h"

static _Atomic size_t mapped_bytes, most_bytes = SIZE_MAX;
static _Atomic uint32_t *shortage_flag;
bool pages_would_be_locked;

size_t pages_mapped_bytes(void)
{
    return mapped_bytes;
}

void pages_allow_at_most(size_t bytes)
{
    most_bytes = bytes;
}

void pages_report_shortage_in(_Atomic uint32_t *flag)
{
    shortage_flag = flag;
}

void pages_report_shortage(void)
{
    if (shortage_flag)
        *shortage_flag = true;
}

const char *pages_mark(void *pages, size_t bytes)
{
    SYSCALL(SYS_madvise, pages, bytes, MADV_RANDOM);
    bool has_huge_pages = SYSCALL(SYS_madvise, pages, bytes, MADV_NOHUGEPAGE) == 0;
    return has_huge_pages ? "rr nh " : "rr ";
}

struct page_range pages_of_variables(void)
{
    extern char __bss_start[] __attribute__((visibility("hidden"))),
        _end[] __attribute__((visibility("hidden")));
    uintptr_t start = page_ceiling((uintptr_t)__bss_start);
    return (struct page_range){.start = start, .bytes = (uintptr_t)_end - start};
}

static void *remap(void *pages, size_t old_bytes, size_t bytes)
{
    return mapping_or_null(SYSCALL(SYS_mremap, pages, old_bytes, bytes, MREMAP_MAYMOVE));
}

static void *map_anonymous(size_t bytes, int flags)
{
    flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    return mapping_or_null(SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE, flags, -1, 0));
}

/* A mapping that was unlocked stays so as it grows. */
static void *map_unlocked(size_t bytes)
{
    void *page = map_anonymous(page_bytes(), 0);
    if (!page)
        return NULL;
    SYSCALL(SYS_munlock, page, page_bytes());
    void *pages = remap(page, page_bytes(), bytes);
    if (!pages)
        SYSCALL(SYS_munmap, page, page_bytes());
    return pages;
}

static void *allocate(size_t bytes, int flags)
{
    void *pages = NULL;
    bytes = page_ceiling(bytes);
    if ((mapped_bytes += bytes) <= most_bytes)
        pages = pages_would_be_locked ? map_unlocked(bytes) : map_anonymous(bytes, flags);
    if (pages) {
        pages_mark(pages, bytes);
        return pages;
    }
    mapped_bytes -= bytes;
    pages_report_shortage();
    return NULL;
}

void *allocate_pages(size_t bytes)
{
    return allocate(bytes, 0);
}

void *allocate_resident_pages(size_t bytes)
{
    return allocate(bytes, MAP_POPULATE);
}

void *allocate_pages_wiped_on_fork(size_t bytes)
{
    void *pages = allocate_pages(bytes);
    return pages && SYSCALL(SYS_madvise, pages, bytes, MADV_WIPEONFORK) == 0 ? pages : NULL;
}

void *resize_pages(void *pages, size_t old_bytes, size_t bytes)
{
    old_bytes = page_ceiling(old_bytes);
    bytes = page_ceiling(bytes);
    size_t total = mapped_bytes += bytes - old_bytes;
    void *moved = total <= most_bytes || bytes <= old_bytes ? remap(pages, old_bytes, bytes) : NULL;
    if (!moved)
        mapped_bytes -= bytes - old_bytes;
    return moved;
}

void release_pages(void *pages, size_t bytes)
{
    SYSCALL(SYS_munmap, pages, bytes);
    mapped_bytes -= page_ceiling(bytes);
}
