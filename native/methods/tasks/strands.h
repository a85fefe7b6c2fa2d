/* A strand is one line of work: a thread's own, a task's or a greenlet's. Each thread runs one at a
 * time, and that decides the context of its events. */
#pragma once

#include "agent/capture/context.h"
#include "agent/task.h"

/* What work inherits from whoever asked for it. */
struct cause {
    struct owner owner;
    uint64_t base;    /* the stack that handed it to a pool, or 0 */
    uint8_t depth;    /* how many pools that stack passes through */
    uint32_t request; /* the span of the request or the job that it is part of */
    enum { SEEKS_NOTHING, SEEKS_FALLBACK, SEEKS_HANDLER } seeks; /* as a name for that span */
};

enum strand_kind {
    STRAND_THREAD,
    STRAND_COROUTINE,
    STRAND_GREENLET,
    STRAND_HUB,   /* gevent's loop */
    STRAND_GUEST, /* a greenlet through which a coroutine calls plain code */
};

struct strand {
    uintptr_t object; /* its coroutine or greenlet */
    struct task task; /* Its serial is 0 once it has ended. */
    enum strand_kind kind;
    uint32_t process; /* in which its cause holds */
    bool has_started, is_suspended, is_of_loop;
    struct cause cause;
    struct context_memo memo;
    uintptr_t root_frame;
    struct scope *scopes; /* innermost first */

    /* Under wall. */
    struct awaiting {
        uint32_t thread, context;
        uint64_t stack, recorded_stack, resumed_at;
        uint64_t lazy_since; /* 0 unless its await has yet to be recorded */
        struct strand *parent, *children, *next, *previous;
        uint32_t stand_ins;    /* its children and its running jobs, which count in its place */
        struct strand *newest; /* that it started, unless the serial has changed */
        uint32_t newest_serial;
        /* Where it last handed a job to a pool, and whether it now waits for that. */
        uintptr_t job_frame;
        intptr_t job_offset;
        uint32_t job_serial, running_jobs;
        bool awaits_job, job_is_elsewhere;
    } awaiting;
};

/* All that follows needs this lock, unless it says otherwise. Nothing calls Python under it. */
void strands_lock(void);
void strands_unlock(void);

/* Without the lock. The first is for each process and recording. */
void strands_begin_process(void);
bool strands_are_followed(void);

/* The one that this thread runs, or NULL if there is no memory. */
struct strand *strand_current(void);
/* Without the lock. NULL if the thread has needed none yet. */
struct strand *strand_if_any(void);
struct strand *strand_of_thread(void);
struct strand *strand_find(uintptr_t object);

/* Calls `end` for each that is suspended, and lets go of those that run. */
void strands_forget(void (*end)(struct strand *));
/* Without the lock. The thread may have been in a strand of an earlier attach. */
void strand_leave_stale(void);

/* It inherits the cause of the current one. */
struct strand *strand_create(enum strand_kind kind, uintptr_t object, uint32_t name);
/* Makes it the current one, or applies a change to the current one. */
void strand_enter(struct strand *strand);
void strand_count_start(struct strand *strand);
void strand_free(struct strand *strand);

static inline uint64_t strand_base(const struct strand *strand)
{
    return strand->awaiting.parent ? strand->awaiting.parent->awaiting.stack : strand->cause.base;
}
