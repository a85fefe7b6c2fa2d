/* Gives a thread's events their context. Safe in a signal handler. */
#pragma once

#include "agent/capture/thread.h"

/* Saves a second record for one who comes back with the same owner. */
struct context_memo {
    uint64_t digest;
    uint32_t context;
    uint32_t told_at; /* by the count of those that its thread has told of */
};

/* That of the calling thread's work for this owner. */
uint32_t context_for(const struct owner *owner, struct context_memo *memo);

void context_enter(const struct owner *owner, struct context_memo *memo, struct footing footing);
/* The thread works for itself. */
void context_leave(void);
