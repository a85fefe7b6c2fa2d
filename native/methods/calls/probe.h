/* Entering and leaving a call: the code that runs hundreds of millions of times.
 *
 * The time between two probes goes to the call that was running. */
#pragma once

#include "agent/capture/ledger.h"
#include "agent/capture/python.h"
#include "base/order.h"
#include "methods/calls/counter.h"
#include "methods/calls/suspended.h"
#include "methods/calls/tree.h"

enum probe_kind {
    PROBE_PYTHON,
    PROBE_RESUME,
    PROBE_BUILTIN,
    PROBE_NATIVE,
    PROBE_PATCHED,
    PROBE_KIND_COUNT
};

/* In ticks: the part of a pair of probes that falls in the caller, and in the callee. */
extern struct probe_cost {
    int64_t outside, inside;
} probe_costs[PROBE_KIND_COUNT];
/* The same in counts of --event. */
extern struct probe_cost probe_events[PROBE_KIND_COUNT];

/* The lowest bit of call_totals' `last`. */
enum { IS_RUNNING = 1 };
/* Places in call_totals' extremes. Those of application time follow those of elapsed time. */
enum { INCLUSIVE, EXCLUSIVE, APPLICATION, LATENCY = 4 };

struct open_call {
    uintptr_t token; /* identifies it when it is left */
    uintptr_t sp;    /* of a native call */
    uint32_t path;
    enum probe_kind kind : 8;
    bool is_old;        /* It began before an attach. */
    struct spent spent; /* The inclusive parts start as minus the thread's clocks. */
};

/* A call of a patched function by a signal handler that interrupted a probe. */
struct missed_call {
    uint64_t frame;
    uintptr_t sp;
};
enum { MOST_MISSED_CALLS = 1024 };

struct calls {
    uint32_t epoch;
    bool is_busy, counts_events;
    bool lacks_old_calls; /* those that were open when a recorder attached */
    _Atomic uint32_t missed_count;
    struct open_call *top, *end_of_room;
    struct call_totals *totals; /* the top call's */
    const struct thread *thread;
    uint64_t last_probe, next_check, probe_count;
    int64_t clock, switched_clock;
    struct tree tree;
    struct ledger ledger;
    struct pages open_calls;
    struct pages other_totals; /* of paths that several contexts take */

    struct calls *next; /* See base/reusable.h. */
    _Atomic bool is_taken;
    uint32_t process, spool_generation;
    int pid;
    uint64_t paused_ticks;
    uint64_t switches, synced_at, synced_cpu;
    struct counter counter;
    int64_t probe_events_owed;
    size_t depth_before_probe;
    struct call_totals unrecorded;
    struct missed_call missed[MOST_MISSED_CALLS]; /* Last, since few threads touch it. */
};

extern THREAD_LOCAL struct calls *own_calls;
/* No context switch fits in a shorter interval. */
extern int64_t shortest_transition;

typedef struct named_call call_namer(struct call call, void *context);

struct calls *calls_create(void);
/* Starts the clocks afresh: at first, in a forked child, and in a new recording. */
void calls_restart(struct calls *calls);
void calls_destroy(struct calls *calls);

/* The slow paths, in probe.c. Each counts its own time as overhead. */
struct calls *calls_prepare(void);
void calls_examine_interval(struct calls *calls, int64_t length, int64_t net);
uint32_t calls_find_path(struct calls *calls, enum probe_kind kind, struct call call,
                         call_namer *name, void *context);
/* Those of a path in the thread's context of the moment. */
struct call_totals *calls_find_totals(struct calls *calls, uint32_t path);
void calls_open_totals(struct calls *calls);
bool calls_make_room(struct calls *calls);
void calls_leave_down_to(struct calls *calls, struct open_call *call);
/* A signal handler has interrupted a probe, and is about to jump away from it. */
void calls_abandon_probe(struct calls *calls);

/* The events since the last reading are the running call's, or else the probe's own. */
void calls_read_counter(struct calls *calls, bool is_the_programs);
/* Counts the time since `start` as overhead. */
void calls_discount(struct calls *calls, uint64_t start);

/* NULL if this thread is not being recorded, or a signal handler has interrupted a probe. */
HOT struct calls *calls_begin_probe(void)
{
    struct calls *calls = own_calls;
    if (calls && calls->is_busy)
        return NULL;
    /* It is busy first, so that whoever ends the epoch can tell when it is out of use. That
     * thread waits before it looks, which spares every probe a fence between the two. */
    for (;; calls->is_busy = false, calls = NULL) {
        if (__builtin_expect(!calls, 0) && !(calls = calls_prepare()))
            return NULL;
        calls->is_busy = true;
        atomic_signal_fence(memory_order_seq_cst);
        if (__builtin_expect(
                calls->epoch == atomic_load_explicit(&process->epoch, memory_order_relaxed), 1))
            break;
    }
    if (__builtin_expect(calls->counts_events, 0))
        calls_read_counter(calls, true);
    return calls;
}

static inline void calls_end_probe(struct calls *calls)
{
    if (__builtin_expect(calls->counts_events, 0))
        calls_read_counter(calls, false);
    flag_lower(&calls->is_busy);
}

HOT void calls_end_interval(struct calls *calls, int64_t overhead)
{
    uint64_t time = ticks();
    int64_t length = (int64_t)(time - calls->last_probe);
    struct call_totals *totals = calls->totals;
    totals->elapsed += length;
    totals->overhead += overhead;
    totals->last = (int64_t)time & ~IS_RUNNING;
    calls->last_probe = time;
    calls->clock += length - overhead;
    calls->top->spent.exclusive += length - overhead;
    if (__builtin_expect(length > shortest_transition || time > calls->next_check, 0))
        calls_examine_interval(calls, length, length - overhead);
}

HOT void calls_run_top(struct calls *calls)
{
    const struct path *path = tree_path(&calls->tree, calls->top->path);
    if (__builtin_expect(
            path->page == calls->ledger.page && path->context == calls->thread->context, 1))
        calls->totals = path->totals;
    else
        calls_open_totals(calls);
    calls->totals->last = calls->last_probe | IS_RUNNING;
}

static inline uint32_t code_generation(void)
{
    return atomic_load_explicit(&freed_code_count, memory_order_relaxed);
}

HOT bool edge_is_for(const struct edge *edge, uint32_t from, struct call call)
{
    return edge->call.callee == call.callee && edge->call.site == call.site && edge->from == from;
}

HOT bool edge_is_current(const struct edge *edge, uint32_t from, struct call call)
{
    return edge_is_for(edge, from, call) && edge->generation == code_generation();
}

/* Returns false, and changes nothing, if the callee is not probed. */
HOT bool calls_enter(struct calls *calls, enum probe_kind kind, uintptr_t token, struct call call,
                     call_namer *name, void *context)
{
    uint32_t from = calls->top->path;
    const struct edge_pair *edges = tree_edges(&calls->tree, from, call);
    uint32_t path;
    if (__builtin_expect(edge_is_current(&edges->newer, from, call), 1))
        path = edges->newer.to;
    else if (edge_is_current(&edges->older, from, call))
        path = edges->older.to;
    else
        path = calls_find_path(calls, kind, call, name, context);
    if (path == NOT_PROBED || (calls->top + 1 == calls->end_of_room && !calls_make_room(calls)))
        return false;
    calls_end_interval(calls, probe_costs[kind].outside);
    calls->top[1] = (struct open_call){
        .token = token,
        .sp = kind == PROBE_PATCHED ? token : 0,
        .path = path,
        .kind = kind,
        .spent = {.inclusive = -calls->clock, .inclusive_switched = -calls->switched_clock}};
    /* A signal handler may jump away from here, and half a call would pass for the root. */
    atomic_signal_fence(memory_order_seq_cst);
    calls->top++;
    calls_run_top(calls);
    calls->probe_count++;
    ++*(kind == PROBE_RESUME ? &calls->totals->resumes : &calls->totals->calls);
    return true;
}

void totals_note_call(struct call_totals *totals, const struct spent *spent);

/* Application time is at most elapsed time, so two of the four ranges settle most calls. */
static inline bool is_within_extremes(const struct call_totals *totals, int index, int64_t length)
{
    uint64_t clamped = length > 0 ? (uint64_t)length : 0;
    return ~clamped <= totals->inverted_shortest[index] &&
           (int64_t)clamped <= totals->longest[APPLICATION + index];
}

HOT void totals_end_call(struct call_totals *totals, const struct spent *spent)
{
    int64_t latency = spent->inclusive + spent->suspended;
    totals->ended_calls++;
    totals->latencies += latency;
    if (spent->inclusive_switched || !is_within_extremes(totals, INCLUSIVE, spent->inclusive) ||
        !is_within_extremes(totals, EXCLUSIVE, spent->exclusive) ||
        latency > totals->longest[LATENCY] ||
        ~(uint64_t)(latency > 0 ? latency : 0) > totals->inverted_shortest[LATENCY])
        totals_note_call(totals, spent);
}

HOT void calls_leave_top(struct calls *calls, bool is_suspending)
{
    struct open_call *call = calls->top;
    calls_end_interval(calls, probe_costs[call->kind].inside);
    struct spent *spent = &call->spent;
    spent->inclusive += calls->clock;
    spent->inclusive_switched += calls->switched_clock;
    bool is_resumed = call->kind == PROBE_RESUME;
    if (!(is_resumed || is_suspending) ||
        suspended_carry_over(call->token, call->path, calls->last_probe, is_resumed, is_suspending,
                             spent))
        totals_end_call(calls->totals, spent);
    calls->top--;
    calls_run_top(calls);
}

/* Calls above the one that is left have ended unseen, as after a longjmp. One that is not
 * open at all began before the recording, or is not probed. Returns whether it was open. */
HOT bool calls_leave(struct calls *calls, uintptr_t token, bool is_suspending)
{
    if (__builtin_expect(calls->top->token != token, 0)) {
        struct open_call *call = calls->top;
        while (call->token && call->token != token)
            call--;
        if (!call->token)
            return false;
        calls_leave_down_to(calls, call);
    }
    calls_leave_top(calls, is_suspending);
    return true;
}
