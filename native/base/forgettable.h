/* Variables that hold the ids of one spool. When a process is attached to again, it has another. */
#pragma once

#include <stddef.h>

struct forgettable {
    void *start;
    size_t bytes;
};

/* For a static variable that starts as zeros. A thread that still reads it must come to no harm. */
#define FORGETTABLE(variable) \
    static const struct forgettable variable##_forgettable \
        __attribute__((used, section("cutaway_forgettable"), aligned(sizeof(void *)))) = { \
            (void *)&variable, sizeof variable}

/* Makes them all zero, and gives their memory back. */
void forget_variables(void);
