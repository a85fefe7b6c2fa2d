/* A thread's wait, from the failed attempt to the wake-up. */
#pragma once

#include "agent/method.h"
#include "methods/locks/channel.h"

#include <errno.h>

struct wait {
    struct channel channel;
    enum primitive kind;
    uint64_t resource;
    int owner;      /* a tid, or 0 */
    bool continues; /* an acquisition that has waited before */
    int64_t task;   /* 0 if it is the thread that waits */
    uint64_t start;
    struct {
        uint16_t operation;
        uint32_t expected, word_before;
        uint8_t word;
    } futex; /* as in the records */
};

/* Set by a hook whose lock may sleep through other hooks, which then stand back. */
extern THREAD_LOCAL bool wait_is_timed_by_caller;

/* Keeps the sampler outside from recording the thread's sleeps. wait_begin and wait_end do this. */
void wait_hide_from_sampler(bool is_hidden);

/* Counts the thread in. Try the lock once more after this. */
void wait_announce(struct wait *wait);
void wait_begin(struct wait *wait, const struct frame_link *frame);
/* Follows every wait_announce. `error` is an errno value. */
void wait_end(struct wait *wait, int error);

/* Those two for a task, whose thread goes on, and may begin other waits meanwhile. */
void wait_record_beginning(struct wait *wait, uint64_t stack);
void wait_record_end(const struct wait *wait, int error);

/* For the wait that a thread is in when it forks, and when it is cancelled. */
void wait_forget_open(void);
void wait_interrupt_open(void);

static inline bool waits_are_recorded(void)
{
    return channels_are_open && method_is_on(METHOD_CONTENTION) && thread_is_recorded();
}

/* The C library refuses other deadlines even for a lock that is free, so those are not tried. */
static inline bool deadline_is_valid(clockid_t clock, const struct timespec *deadline)
{
    return (clock == CLOCK_REALTIME || clock == CLOCK_MONOTONIC) && deadline &&
           (unsigned long)deadline->tv_nsec < 1000000000;
}
