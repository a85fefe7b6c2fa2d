/* A thread's count of one perf event, for measuring it in each call. */
#pragma once

#include "base/system.h"
#include "spool/format.h"

/* A hardware event counts on only one kind of core, so there is one for each kind. */
struct counter {
    uint32_t open_count;
    bool has_gap; /* since it was last read */
    struct counter_part {
        int descriptor;
        uint64_t id;
    } parts[MOST_CORE_KINDS];
    uint64_t value;
};

/* The events since the last call. */
uint64_t counter_advance(struct counter *counter);
void counter_close(struct counter *counter);
