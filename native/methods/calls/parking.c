#include "methods/calls/parking.h"

#include "base/slab.h"
#include "methods/calls/probe.h"

struct parked_call {
    struct parked_call *inner;
    union {
        struct open_call open;           /* one that was on the thread's stack */
        struct suspended_call suspended; /* a coroutine's */
    };
};

static struct slab slab;

static struct parked_call *park(struct calls_notes *notes)
{
    struct parked_call *parked = slab_take(&slab, sizeof *parked);
    if (parked) {
        parked->inner = notes->parked;
        notes->parked = parked;
    }
    return parked;
}

void parking_forget(struct task *task)
{
    for (struct parked_call *parked; (parked = task->calls.parked); slab_give(&slab, parked))
        task->calls.parked = parked->inner;
}

static struct open_call *bottom_of(const struct calls *calls)
{
    return calls->open_calls.start;
}

static void park_frames(struct calls_notes *notes, const struct python_stack *frames)
{
    for (size_t i = 0; i < frames->count; i++) {
        struct suspended_call *place = suspended_place(frames->frames[i].address);
        struct parked_call *parked = place->frame == frames->frames[i].address ? park(notes) : NULL;
        if (parked)
            parked->suspended = *place;
    }
}

/* Their clocks stop meanwhile. */
static void park_open_calls(struct calls *calls, struct calls_notes *notes, uint32_t depth)
{
    for (; calls->top > bottom_of(calls) + depth; calls->top--) {
        struct parked_call *parked = park(notes);
        if (!parked)
            continue;
        parked->open = *calls->top;
        parked->open.spent.inclusive += calls->clock;
        parked->open.spent.inclusive_switched += calls->switched_clock;
    }
}

void parking_suspend(struct task *task, const struct suspension *suspension)
{
    struct calls *calls = calls_begin_probe();
    struct calls_notes *notes = &task->calls;
    parking_forget(task);
    if (!calls)
        return;
    calls_end_interval(calls, 0);
    if (suspension->reason == SUSPENSION_AWAITS)
        park_frames(notes, suspension->frames);
    else
        park_open_calls(calls, notes,
                        suspension->reason == SUSPENSION_GIVES_WAY ? notes->depth : 0);
    notes->reason = suspension->reason;
    notes->thread = calls->thread->id;
    notes->suspended_at = calls->last_probe;
    calls_run_top(calls);
    calls_discount(calls, calls->last_probe);
    calls_end_probe(calls);
}

/* Returns the path of the innermost. */
static uint32_t bring_back(struct calls *calls, const struct calls_notes *notes, int64_t length)
{
    uint32_t path = ROOT_PATH;
    /* Any that are open are those of a greenlet that has ended unseen. */
    if (notes->reason == SUSPENSION_SWITCHES)
        calls_leave_down_to(calls, bottom_of(calls));
    for (const struct parked_call *parked = notes->parked; parked; parked = parked->inner) {
        if (notes->reason == SUSPENSION_AWAITS) {
            *suspended_place(parked->suspended.frame) = parked->suspended;
            path = parked->suspended.path;
        } else if (calls->top + 1 < calls->end_of_room || calls_make_room(calls)) {
            *++calls->top = parked->open;
            calls->top->spent.inclusive -= calls->clock;
            calls->top->spent.inclusive_switched -= calls->switched_clock;
            calls->top->spent.suspended += length;
            path = parked->open.path;
        }
    }
    return path;
}

void parking_resume(struct task *task, bool is_cancelled)
{
    (void)is_cancelled;
    struct calls *calls = calls_begin_probe();
    struct calls_notes *notes = &task->calls;
    if (calls) {
        calls_end_interval(calls, 0);
        if (notes->reason != SUSPENSION_GIVES_WAY)
            notes->depth = (uint32_t)(calls->top - bottom_of(calls));
        if (notes->thread == calls->thread->id) {
            int64_t length = (int64_t)(calls->last_probe - notes->suspended_at);
            struct call_totals *totals = calls_find_totals(calls, bring_back(calls, notes, length));
            totals->suspended += length;
            totals->last = (int64_t)calls->last_probe & ~IS_RUNNING;
        }
        calls_run_top(calls);
        calls_discount(calls, calls->last_probe);
        calls_end_probe(calls);
    }
    parking_forget(task);
    *notes = (struct calls_notes){.depth = notes->depth};
}
