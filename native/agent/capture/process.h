/* This process's place in the recording. */
#pragma once

#include "spool/facts.h"

struct process_state {
    uint32_t id;
    int pid;
    _Atomic bool has_stood_down;
    /* Unique in the recording. It changes when probes must look at their situation again. */
    _Atomic uint32_t epoch;
    _Atomic uint32_t pauses;
    _Atomic uint64_t paused_ticks, changed_at; /* of the pauses that are over; of the last change */
    _Atomic uint64_t title_digest;
    int visitor_tid; /* of the agent's own thread after an attach, whose time is left out */
    uint64_t unrecorded_time; /* the CPU time from before a late start */
};

/* NULL outside a recording. Zeroed in the child of any fork, until that child is followed. */
extern struct process_state *process;

static inline uint32_t process_id(void)
{
    return process->id;
}

static inline bool is_recording(void)
{
    return process && process->id && !process->has_stood_down;
}

/* Set where one process makes several recordings, between which its probes stay, idle. */
extern bool process_may_record_again;
/* Set where a recorder loaded the agent into a running process. Its probes come off each time. */
extern const struct terms *process_terms;

static inline bool process_joined_late(void)
{
    return process_may_record_again || process_terms;
}

/* Set once the program has restricted its system calls, which its descendants inherit. */
extern bool process_is_confined;
/* Whether the probes should come off for good. Reads the clock. */
bool process_is_done_recording(void);

/* False in a vfork child, which shares its parent's memory and must leave the agent's alone. */
bool process_owns_memory(void);

/* `exec_id` names the exec that started this program; a forked child passes 0. */
void process_begin(uint32_t exec_id, char *const *arguments);
void process_end(void);
uint64_t process_cpu_time(void);

/* A program gives itself a title by writing over its first argument, as setproctitle does. */
struct lane;
void process_record_title(struct lane *lane);

void process_notice(enum notice_kind notice);
