/* A thread's count of one perf event, for measuring it in each call. */
#pragma once

#include "base/system.h"

struct counter {
    bool is_open;
    int descriptor;
    uint64_t id, value;
};

/* The events since the last call. */
uint64_t counter_advance(struct counter *counter);
void counter_close(struct counter *counter);
