/* Hooks on the malloc family. */
#include "agent/real.h"
#include "base/sanitizers.h"
#include "methods/heap/heap.h"

#include <malloc.h>
#include <stdlib.h>

/* The first call becomes a jump, which leaves no frame. */
#define RETURN_NOTED(allocator, old, size, call) \
    if (sanitizer_checks_leaks()) \
        return call; \
    return HEAP_ALLOCATE(allocator, old, size, call)

#define UNLESS_CLAIMED(allocator, size, call) \
    if (__builtin_expect(heap_thread.is_in_new, 0)) { \
        heap_thread.is_in_new = false; \
        return call; \
    } \
    RETURN_NOTED(allocator, NULL, size, call)

EXPORT void *malloc(size_t size)
{
    UNLESS_CLAIMED(BY_MALLOC, size, REAL(malloc)(size));
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    UNLESS_CLAIMED(BY_MEMALIGN, size, REAL(aligned_alloc)(alignment, size));
}

EXPORT void *calloc(size_t count, size_t size)
{
    size_t bytes = count * size;
    RETURN_NOTED(BY_CALLOC, NULL, bytes, REAL(calloc)(count, size));
}

/* reallocarray calls this one. */
EXPORT void *realloc(void *old, size_t size)
{
    RETURN_NOTED(BY_REALLOC, old, size, REAL(realloc)(old, size));
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    RETURN_NOTED(BY_MEMALIGN, NULL, size, REAL(memalign)(alignment, size));
}

EXPORT void *valloc(size_t size)
{
    RETURN_NOTED(BY_MEMALIGN, NULL, size, REAL(valloc)(size));
}

EXPORT void *pvalloc(size_t size)
{
    RETURN_NOTED(BY_MEMALIGN, NULL, size, REAL(pvalloc)(size));
}

EXPORT int posix_memalign(void **block, size_t alignment, size_t size)
{
    if (heap_thread.is_in_new || sanitizer_checks_leaks()) {
        heap_thread.is_in_new = false;
        return REAL(posix_memalign)(block, alignment, size);
    }
    int error;
    (void)HEAP_ALLOCATE(BY_MEMALIGN, NULL, size,
                        (error = REAL(posix_memalign)(block, alignment, size)) ? NULL : *block);
    return error;
}

EXPORT void free(void *block)
{
    HEAP_FREE(BY_MALLOC, block, REAL(free)(block));
}
