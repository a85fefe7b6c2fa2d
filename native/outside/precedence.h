#pragma once

#include "base/system.h"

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
