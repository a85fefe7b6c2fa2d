/* Hooks on C++'s operator new and delete. jemalloc and tcmalloc have their own, which call neither
 * malloc nor free. Three words carry the arguments of every overload. */
#include "hooks/real.h"
#include "probes/memory/heap.h"

#define NEW_HOOK(name) \
    EXPORT void *name(size_t size, size_t second, size_t third); \
    void *name(size_t size, size_t second, size_t third) \
    { \
        if (heap_thread.is_inside || heap_thread.is_in_new) \
            return REAL(name)(size, second, third); \
        heap_thread.is_in_new = true; \
        void *block = REAL(name)(size, second, third); \
        heap_thread.is_in_new = false; \
        return HEAP_ALLOCATE(BY_NEW, NULL, size, block); \
    }

#define DELETE_HOOK(name) \
    EXPORT void name(void *block, size_t second, size_t third); \
    void name(void *block, size_t second, size_t third) \
    { \
        bool was_inside = heap_thread.is_inside; \
        heap_note_free(block); \
        heap_thread.is_inside = true; \
        REAL(name)(block, second, third); \
        heap_thread.is_inside = was_inside; \
    }

#define OVERLOADS(HOOK, name) \
    HOOK(name) \
    HOOK(name##RKSt9nothrow_t) \
    HOOK(name##St11align_val_t) \
    HOOK(name##St11align_val_tRKSt9nothrow_t)

OVERLOADS(NEW_HOOK, _Znwm)
OVERLOADS(NEW_HOOK, _Znam)
OVERLOADS(DELETE_HOOK, _ZdlPv)
OVERLOADS(DELETE_HOOK, _ZdaPv)
DELETE_HOOK(_ZdlPvm)
DELETE_HOOK(_ZdaPvm)
DELETE_HOOK(_ZdlPvmSt11align_val_t)
DELETE_HOOK(_ZdaPvmSt11align_val_t)
