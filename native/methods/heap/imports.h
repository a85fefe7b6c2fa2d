/* Small blocks that an import allocates as it compiles a module or initialises an extension.
 *
 * Those are most of a large program's start, and their native frames make most of its stacks. So
 * their stacks end at the importer's Python frame. Only for a thread whose every allocation comes
 * by here: one import then cannot give way to another unseen. */
#pragma once

#include "methods/heap/sites.h"

enum { SMALLEST_WITH_OWN_STACK = 4096 };

extern THREAD_LOCAL struct importing {
    uintptr_t frame; /* the importer's, if that was the innermost at the last allocation; or 0 */
    uint64_t stack;
    uint64_t
        tried; /* the last fingerprint whose stack could not be had, which is not tried again */
} importing;

bool imports_is_still_innermost(void);
void imports_begin(const struct frame_link *frame);

/* At each allocation. */
HOT bool imports_goes_on(void)
{
    return __builtin_expect(importing.frame != 0, 0) && imports_is_still_innermost();
}

/* After a glance that gave a fingerprint. Returns whether an import has begun. */
HOT bool imports_notice(const struct frame_link *frame)
{
    const struct python_trail *trail = &this_thread->python_trail;
    if (__builtin_expect(!trail->count ||
                             python_trail_steps(trail)[trail->count].code !=
                                 atomic_load_explicit(&python_importer, memory_order_relaxed),
                         1))
        return false;
    imports_begin(frame);
    return importing.frame != 0;
}

/* The innermost native frames still tell the type of what Python allocates. Others' blocks are
 * given no way, since each of a library's static constructors would have one to itself. */
HOT struct way imports_way(enum allocator allocator, const struct frame_link *frame)
{
    const struct thread *thread = this_thread;
    bool is_on_stack = thread->stack_top - callers_sp_of(frame) < thread->stack_size;
    uint32_t origin = is_pythons(allocator) && is_on_stack
                          ? native_trail_origin_at(&thread->native_trail, frame, thread->stack_top)
                          : 0;
    return way_of((struct glance){.fingerprint = origin ? importing.stack : 0, .origin = origin},
                  allocator);
}
