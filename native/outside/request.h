/* What the recorder asked of the sampler, and where its answers go. */
#pragma once

#include "spool/facts.h"

enum { MOST_EVENTS = 8 };

struct request {
    uint64_t start;             /* the monotonic clock when the recording began */
    uint64_t has_agent;         /* which then records the processes and threads themselves */
    uint64_t is_wide;           /* No thread is held, and stacks go on into the kernel. */
    uint64_t uses_stops;        /* to sample CPU time, for want of perf events */
    uint64_t may_turn_to_stops; /* See system_time.h. */
    uint64_t watches_idleness;  /* Waits are polled too, until there has been CPU time to show. */
    uint64_t reads_ahead;       /* with process_vm_readv, for which a seccomp filter might kill */
    uint64_t is_for_guests;     /* The events and the stops are for guests alone; see guests.h. */
    uint64_t event_count;
    struct event {
        uint64_t type, config, period;
    } events[MOST_EVENTS];
};

extern struct request request;
extern struct spool_writer writer;

void notice_once(enum notice_kind notice);
