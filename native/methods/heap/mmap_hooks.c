/* Hooks on anonymous mappings. Those without any access only reserve addresses. */
#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "agent/real.h"
#include "methods/heap/heap.h"
#include "methods/heap/residence.h"
#include "methods/heap/touched.h"

#include <stdarg.h>
#include <stdlib.h>

/* What an allocator maps is counted when it is handed out. */
static bool is_allocators_own(const struct frame_link *frame)
{
    struct lane *lane = is_recording() && !heap_thread.is_inside ? lane_borrow() : NULL;
    if (!lane)
        return true;
    const struct module *allocator = modules_find(lane, (uintptr_t)REAL(malloc));
    lane_return(lane);
    return allocator && image_has_code_at(&allocator->image, frame->return_address);
}

EXPORT void *mmap(void *wish, size_t size, int access, int flags, int descriptor, off_t offset)
{
    if (flags & MAP_FIXED && (uintptr_t)wish % page_bytes() == 0) {
        heap_before_release(wish, size, THIS_FRAME);
        heap_record_unmapping(wish, size);
    }
    void *start = REAL(mmap)(wish, size, access, flags, descriptor, offset);
    heap_after_release(THIS_FRAME);
    if (flags & MAP_SHARED && access & PROT_WRITE)
        residence_counts_shared = true;
    if (start != MAP_FAILED && flags & MAP_ANONYMOUS && access != PROT_NONE &&
        !is_allocators_own(THIS_FRAME))
        heap_record_mapping(start, size, flags & MAP_NORESERVE ? BY_RESERVATION : BY_MMAP,
                            THIS_FRAME);
    return start;
}

EXPORT void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

EXPORT int munmap(void *start, size_t size)
{
    if ((uintptr_t)start % page_bytes() == 0) {
        heap_before_release(start, size, THIS_FRAME);
        heap_record_unmapping(start, size);
    }
    int result = REAL(munmap)(start, size);
    heap_after_release(THIS_FRAME);
    return result;
}

/* A failure counts as a new allocation of the old size. */
EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *wish = va_arg(rest, void *);
    va_end(rest);
    bool is_recorded = (uintptr_t)old % page_bytes() == 0 && heap_record_unmapping(old, old_size);
    void *start = REAL(mremap)(old, old_size, size, flags, wish);
    if (start != MAP_FAILED && flags & MREMAP_FIXED)
        heap_record_unmapping(start, size);
    if (is_recorded && start == MAP_FAILED)
        heap_record_mapping(old, old_size, BY_MMAP, THIS_FRAME);
    else if (is_recorded)
        heap_record_mapping(start, size, BY_MMAP, THIS_FRAME);
    return start;
}

EXPORT int madvise(void *start, size_t size, int advice)
{
    enum { PAGE_OUT = 21, DONT_NEED_LOCKED = 24 }; /* which older headers lack */
    bool takes_pages = advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
                       advice == PAGE_OUT || advice == DONT_NEED_LOCKED;
    if (takes_pages && is_recording() && !spool_is_closed() && !heap_thread.is_inside)
        touched_remember((uintptr_t)start, size);
    if (takes_pages && advice != MADV_FREE) /* Those stay until memory is short. */
        heap_before_release(start, size, THIS_FRAME);
    int result = REAL(madvise)(start, size, advice);
    heap_after_release(THIS_FRAME);
    return result;
}
