/* Hooks on C++'s operator new and delete, for allocators such as jemalloc and tcmalloc, whose own
 * call neither malloc nor free. They are not exported: that would take the calls of a plugin that
 * has operators of its own. Three words carry the arguments of every overload. */
#include "agent/real.h"
#include "agent/rebind.h"
#include "base/sanitizers.h"
#include "methods/heap/heap.h"

#define NEW_HOOK(name) \
    static void *name(size_t size, size_t second, size_t third) \
    { \
        if (heap_thread.is_inside || heap_thread.is_in_new) \
            return REAL(name)(size, second, third); \
        heap_thread.is_in_new = true; \
        void *block = REAL(name)(size, second, third); \
        heap_thread.is_in_new = false; \
        return HEAP_ALLOCATE(BY_NEW, NULL, size, block); \
    }

#define DELETE_HOOK(name) \
    static void name(void *block, size_t second, size_t third) \
    { \
        HEAP_FREE(BY_NEW, block, REAL(name)(block, second, third)); \
    }

#define OVERLOADS(HOOK, name) \
    HOOK(name) \
    HOOK(name##RKSt9nothrow_t) \
    HOOK(name##St11align_val_t) \
    HOOK(name##St11align_val_tRKSt9nothrow_t)

#define EACH_NEW(HOOK) OVERLOADS(HOOK, _Znwm) OVERLOADS(HOOK, _Znam)
#define EACH_DELETE(HOOK) \
    OVERLOADS(HOOK, _ZdlPv) \
    OVERLOADS(HOOK, _ZdaPv) \
    HOOK(_ZdlPvm) HOOK(_ZdaPvm) HOOK(_ZdlPvmSt11align_val_t) HOOK(_ZdaPvmSt11align_val_t)

EACH_NEW(NEW_HOOK)
EACH_DELETE(DELETE_HOOK)

__attribute__((constructor)) static void hook_operators(void)
{
    if (sanitizer_is_present())
        return;
    const struct link_map *allocator = real_provider("malloc");
    bool is_any_chosen = false;
#define CHOOSE(name) is_any_chosen |= rebind_choose(allocator, #name, (uintptr_t)name);
    EACH_NEW(CHOOSE)
    EACH_DELETE(CHOOSE)
    if (is_any_chosen)
        cutaway_bind_hooks();
}
