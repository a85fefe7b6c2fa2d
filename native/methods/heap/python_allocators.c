#include "methods/heap/python_allocators.h"

#include "agent/capture/python_api.h"
#include "methods/heap/free_lists.h"
#include "methods/heap/heap.h"
#include "methods/heap/types.h"

enum domain { DOMAIN_MEM = 1, DOMAIN_OBJECT };

struct allocator_functions {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *old, size_t size);
    void (*free)(void *context, void *block);
};

void PyMem_GetAllocator(enum domain domain, struct allocator_functions *functions);
void PyMem_SetAllocator(enum domain domain, const struct allocator_functions *functions);

/* The wrappers keep the context of what they wrap, so that a thread that reads the two halves of a
 * change still calls with a valid one. */
#define WRAP(name, allocator) \
    static struct allocator_functions name##_inner; \
    static void *name##_malloc(void *context, size_t size) \
    { \
        if (allocator == BY_PYOBJECT && free_lists_need_watching && !heap_thread.is_inside) \
            free_lists_watch(); \
        return HEAP_ALLOCATE(allocator, NULL, size, ORIGINAL(name##_inner.malloc)(context, size)); \
    } \
    static void *name##_calloc(void *context, size_t count, size_t size) \
    { \
        size_t bytes = count * size; \
        return HEAP_ALLOCATE(allocator, NULL, bytes, \
                             ORIGINAL(name##_inner.calloc)(context, count, size)); \
    } \
    static void *name##_realloc(void *context, void *old, size_t size) \
    { \
        return HEAP_ALLOCATE(allocator, old, size, \
                             ORIGINAL(name##_inner.realloc)(context, old, size)); \
    } \
    static void name##_free(void *context, void *block) \
    { \
        HEAP_FREE(allocator, block, ORIGINAL(name##_inner.free)(context, block)); \
    } \
    static const struct allocator_functions name##_outer = {NULL, name##_malloc, name##_calloc, \
                                                            name##_realloc, name##_free}
WRAP(buffers, BY_PYMEM);
WRAP(objects, BY_PYOBJECT);

static void *refuse(void *context, size_t size)
{
    (void)context, (void)size;
    return NULL;
}

/* Something else may have wrapped the wrappers, so only a trial tells whether they are in use. */
static bool is_wrapped(const struct allocator_functions *current, struct allocator_functions *inner)
{
    __auto_type real = inner->malloc;
    if (!real)
        return false;
    inner->malloc = refuse;
    void *block = current->malloc(current->context, 1);
    inner->malloc = real;
    if (block)
        current->free(current->context, block);
    return !block;
}

/* Its context is the functions that it has wrapped, which it puts back when it stops. */
static bool is_tracemalloc(const struct allocator_functions *functions)
{
    const struct allocator_functions *below = functions->context;
    return python_has_data_at(functions->context) &&
           image_has_code_at(&own_python->image, (uintptr_t)below->malloc);
}

static void wrap(enum domain domain, struct allocator_functions *inner,
                 struct allocator_functions outer)
{
    struct allocator_functions current;
    PY(PyMem_GetAllocator)(domain, &current);
    if (is_wrapped(&current, inner))
        return;
    struct allocator_functions *below = is_tracemalloc(&current) ? current.context : NULL;
    *inner = below ? *below : current;
    outer.context = inner->context;
    finish_writes(); /* Without a GIL, other threads are allocating. */
    if (below)
        *below = outer;
    else
        PY(PyMem_SetAllocator)(domain, &outer);
}

/* One that something else has wrapped in turn must stay. */
static void unwrap(enum domain domain, const struct allocator_functions *inner,
                   const struct allocator_functions *outer)
{
    struct allocator_functions current;
    PY(PyMem_GetAllocator)(domain, &current);
    if (current.malloc == outer->malloc)
        PY(PyMem_SetAllocator)(domain, inner);
}

static int call_count;

void python_allocators_unwrap(void)
{
    call_count = process_terms ? 0 : call_count;
    free_lists_reopen();
    unwrap(DOMAIN_MEM, &buffers_inner, &buffers_outer);
    unwrap(DOMAIN_OBJECT, &objects_inner, &objects_outer);
}

/* Called before the interpreter starts, and again once PYTHONMALLOC may have replaced the
 * wrappers. Later calls come from subinterpreters, when other threads may be allocating. */
void python_allocators_wrap(void)
{
    if (!own_python || ++call_count > 2)
        return;
    heap_when_python_idles = python_allocators_unwrap;
    types_install();
    wrap(DOMAIN_MEM, &buffers_inner, buffers_outer);
    wrap(DOMAIN_OBJECT, &objects_inner, objects_outer);
}
