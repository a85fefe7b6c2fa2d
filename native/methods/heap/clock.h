/* The time of an allocation or a free, in ticks.
 *
 * Reading the clock would be a third of the cost of a small object. So those share one reading,
 * until there have been so many of them or the kernel's coarse clock moves. */
#pragma once

#include "base/system.h"

enum { EVENTS_FOR_A_READING = 32 };

struct event_clock {
    uint64_t time;
    long coarse;
    int events_left;
};

/* After which the next event reads the clock too: much may happen in between. */
HOT uint64_t clock_exact(struct event_clock *clock)
{
    clock->events_left = 0;
    return clock->time = ticks();
}

HOT uint64_t clock_rough(struct event_clock *clock)
{
    long coarse = coarse_moment();
    if (__builtin_expect(--clock->events_left < 0 || coarse != clock->coarse, 0))
        *clock = (struct event_clock){
            .time = ticks(), .coarse = coarse, .events_left = EVENTS_FOR_A_READING};
    return clock->time;
}
