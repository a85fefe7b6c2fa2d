#include "agent/capture/python_search.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "base/order.h"

#include "base/lookup.h"

/* Probes keep the addresses of the interpreter's functions, so they serve only the first. */
static _Atomic bool has_found;

static struct arena_allocator {
    void *context, *allocate;
    void (*release)(void *context, void *arena, size_t size);
} arenas;

/* At exit, the interpreter unmaps the frames of daemon threads, which may be reading them. */
static void release_arena(void *context, void *arena, size_t size)
{
    if (own_python && python_finalizer(own_python))
        threads_await_walks();
    ORIGINAL(arenas.release)(context, arena, size);
}

void python_watch_arenas(bool is_wanted)
{
    void (*get)(struct arena_allocator *) = python_symbol("PyObject_GetArenaAllocator");
    void (*set)(struct arena_allocator *) = python_symbol("PyObject_SetArenaAllocator");
    struct arena_allocator current;
    if (!get || !set)
        return;
    get(&current);
    /* One that something else has wrapped in turn must stay. */
    if (is_wanted && (!arenas.release || current.release == arenas.release)) {
        arenas = current;
        current.release = release_arena;
        finish_writes();
        set(&current);
    } else if (!is_wanted && current.release == release_arena) {
        set(&arenas);
    }
}

bool python_find_at(uintptr_t address)
{
    struct lane *lane = has_found ? NULL : lane_borrow();
    if (!lane)
        return false;
    modules_find(lane, address);
    lane_return(lane);
    if (!python_has_code_at((void *)address) || atomic_exchange(&has_found, true))
        return false;
    python_watch_arenas(true);
    return true;
}

void python_find(void)
{
    void *function = lookup_anywhere("Py_GetVersion");
    if (function)
        python_find_at((uintptr_t)function);
}

bool python_set_aside(void)
{
    const struct interpreter *python = own_python;
    if (!python || *(uintptr_t *)(python->runtime + python->at.runtime_interpreters) ||
        (has_found && !python_finalizer(python)))
        return false;
    return atomic_exchange(&own_python, NULL) != NULL;
}

void python_find_again(void)
{
    struct lane *lane = lane_borrow();
    if (lane) {
        modules_find(lane, own_python->image.code_start);
        lane_return(lane);
    }
    python_watch_arenas(true);
}
