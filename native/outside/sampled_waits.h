/* Waits on futexes that no hook sees. They begin and end half-way between two polls. */
#pragma once

#include "outside/threads.h"

static inline bool polls_only_for_futexes(void)
{
    return settings.methods & METHOD_CONTENTION && !(settings.methods & METHOD_WALL);
}

/* Whether a thread that is blocked in this call needs a sampled wait. */
bool sampled_wait_is_wanted(const struct thread *thread, long call, const uintptr_t *arguments);
/* The key of the lock at that address. */
uint64_t sampled_wait_resource(struct thread *thread, uintptr_t address);
/* A short wait is over before its stack has been read, and `walked` is then 0. This gives the stack
 * that the thread last had with the same futex and registers, or 0. */
uint64_t sampled_wait_stack(const struct thread *thread, const struct registers *registers,
                            uintptr_t futex, uint64_t walked);
/* `arguments` are those of the futex call, which the thread was in at `seen_at`. */
void sampled_wait_begin(struct thread *thread, const uintptr_t *arguments, uint64_t stack,
                        uint64_t start, uint64_t seen_at);
/* Does nothing unless the thread has one. */
void sampled_wait_end(struct thread *thread, uint64_t end);

/* When the latest one ended, or 0. */
uint64_t sampled_waits_last_end(void);
