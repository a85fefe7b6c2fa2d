/* Where, and how soon, the calling thread runs. */
#pragma once

#include "base/system.h"

#include <sched.h>

/* From Linux 6.12, a thread that asks for short slices goes first when it wakes. */
static inline void ask_to_go_first(void)
{
    enum { SHORTEST_SLICE = 100000 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice, deadline, period;
    } attributes = {0};
    if (SYSCALL(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0)
        return;
    attributes.slice = SHORTEST_SLICE;
    SYSCALL(SYS_sched_setattr, 0, &attributes, 0);
}

static inline bool bind_to(int cpu)
{
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    if (!set)
        return false;
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    bool is_bound = sched_setaffinity(0, size, set) == 0;
    CPU_FREE(set);
    return is_bound;
}
