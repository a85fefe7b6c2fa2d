#include "methods/tasks/awaiting.h"

#include "agent/capture/taps.h"
#include "walk/cpython/awaits.h"

enum { SHORTEST_STALL = 10000000, DEEPEST_RESTACK = 16, MOST_ANCESTORS = 64 };
/* From a call to the suspension in `await call()`, in bytes of bytecode. */
enum { AWAIT_REACH = 48 };
enum { STREAM_REACH = 6 };

static uint64_t recording_start;
static THREAD_LOCAL uint64_t cpu_time_at_start;

static void record(struct strand *strand, uint64_t time)
{
    struct awaiting *awaiting = &strand->awaiting;
    bool has_job = awaiting->awaits_job && (awaiting->running_jobs || awaiting->job_is_elsewhere);
    bool counts = strand->is_suspended && !awaiting->lazy_since && !awaiting->stand_ins && !has_job;
    uint64_t stack = counts ? awaiting->stack : 0;
    if (stack == awaiting->recorded_stack || !awaits_are_recorded() ||
        strand->process != process_id())
        return;
    awaiting->recorded_stack = stack;
    record_all(&(struct await_record){.type = RECORD_AWAIT,
                                      .context = awaiting->context,
                                      .timestamp = time,
                                      .stack = stack,
                                      .task = task_key(&strand->task)},
               1);
}

uintptr_t awaiting_read(struct lane *lane, const struct strand *strand)
{
    const struct python_walk walk = python_walk_in(lane);
    lane->memory->trusting = true;
    lane->python.count = 0;
    return awaits_walk(&walk, strand->object, &lane->python);
}

static uint64_t write_stack(struct lane *lane, const struct strand *strand)
{
    return lane->python.count
               ? stack_write(&lane->writer, &lane->native, &lane->python, EVERY_FRAME,
                             (struct footing){.base = strand_base(strand)}, lane->scratch->merged)
               : 0;
}

/* Its base has changed, and with it those of all that it waits for. */
static void restack(struct strand *strand, struct lane *lane, uint64_t time, int depth)
{
    if (!strand->is_suspended || strand->awaiting.lazy_since || depth > DEEPEST_RESTACK)
        return;
    awaiting_read(lane, strand);
    strand->awaiting.stack = write_stack(lane, strand);
    record(strand, time);
    for (struct strand *child = strand->awaiting.children; child; child = child->awaiting.next)
        restack(child, lane, time, depth + 1);
}

static void unlink_child(struct strand *child)
{
    struct awaiting *own = &child->awaiting, *parents = &own->parent->awaiting;
    *(own->previous ? &own->previous->awaiting.next : &parents->children) = own->next;
    if (own->next)
        own->next->awaiting.previous = own->previous;
    parents->stand_ins--;
    own->parent = own->next = own->previous = NULL;
}

/* Tasks that wait for each other must not all go uncounted. */
static bool may_descend_from(const struct strand *strand, const struct strand *ancestor)
{
    for (int count = 0; strand && strand != ancestor; strand = strand->awaiting.parent)
        if (++count == MOST_ANCESTORS)
            return true;
    return strand != NULL;
}

static struct strand *strand_of_task(uintptr_t task)
{
    struct python_reader reader = tap_reader();
    for (uint32_t word = 0, count = task_word_count(reader, task); word < count; word++) {
        struct strand *strand = strand_find(python_body_word(reader, task, word));
        if (strand && strand->kind == STRAND_COROUTINE)
            return strand;
    }
    return NULL;
}

static void link_child(struct strand *parent, struct strand *child)
{
    if (!child || !child->is_suspended || child->awaiting.parent ||
        child->awaiting.thread != this_thread->id || may_descend_from(parent, child))
        return;
    child->awaiting.parent = parent;
    child->awaiting.next = parent->awaiting.children;
    if (child->awaiting.next)
        child->awaiting.next->awaiting.previous = child;
    parent->awaiting.children = child;
    parent->awaiting.stand_ins++;
}

static void link_task(uintptr_t task, void *parent)
{
    link_child(parent, strand_of_task(task));
}

void awaiting_note_birth(struct strand *parent, struct strand *child)
{
    parent->awaiting.newest = child;
    parent->awaiting.newest_serial = child->task.serial;
}

/* A middleware runs the rest of its request in a task, and hears from it through a stream. */
static void link_newest(struct strand *strand, const struct python_stack *stack)
{
    struct strand *newest = strand->awaiting.newest;
    if (!newest || newest->task.serial != strand->awaiting.newest_serial)
        return;
    for (size_t i = 0; i < stack->count && i < STREAM_REACH; i++)
        if (stack->frames[i].role == CODE_AWAITS_NEWEST_TASK)
            link_child(strand, newest);
}

static bool waits_for_its_job(const struct awaiting *awaiting, const struct python_stack *stack)
{
    for (size_t i = 0; awaiting->job_frame && i < stack->count; i++) {
        const struct python_frame *frame = &stack->frames[i];
        if (frame->address != awaiting->job_frame)
            continue;
        struct python_reader reader = tap_reader();
        uintptr_t since =
            (uintptr_t)(python_bytecode_offset(reader, frame->address,
                                               python_code_of(reader, frame->address)) -
                        awaiting->job_offset);
        return frame->role == CODE_LENDS_CONTEXT || frame->role == CODE_AWAITS_JOB ||
               (i == 0 && since <= AWAIT_REACH);
    }
    return false;
}

static void begin(struct strand *strand, uint64_t stack)
{
    strand->awaiting.stack = stack;
    strand->awaiting.thread = this_thread->id;
    strand->awaiting.context = context_for(&strand->cause.owner, &strand->memo);
}

void awaiting_begin(struct strand *strand, struct lane *lane, uintptr_t future, uint64_t time)
{
    if (!awaits_are_recorded())
        return;
    begin(strand, write_stack(lane, strand));
    strand->awaiting.awaits_job = waits_for_its_job(&strand->awaiting, &lane->python);
    if (!strand->awaiting.awaits_job)
        strand->awaiting.job_frame = 0;
    awaits_visit(tap_reader(), &lane->python, future, link_task, strand);
    link_newest(strand, &lane->python);
    record(strand, time);
    for (struct strand *child = strand->awaiting.children; child; child = child->awaiting.next)
        restack(child, lane, time, 0);
}

void awaiting_begin_lazily(struct strand *strand, uint64_t time)
{
    if (!awaits_are_recorded())
        return;
    strand->awaiting.thread = this_thread->id;
    strand->awaiting.lazy_since = time;
    strand->awaiting.awaits_job = false;
    strand->awaiting.job_frame = 0;
}

/* It is sampled: it counts for as many periods as began within it, which is mostly none. */
static void end_lazy_await(struct strand *strand, uint64_t time)
{
    const uint64_t since = strand->awaiting.lazy_since, period = settings.period;
    strand->awaiting.lazy_since = 0;
    bool counts = time - since > time % period && strand->process == process_id();
    struct lane *lane = counts && awaits_are_recorded() ? lane_borrow() : NULL;
    if (!lane)
        return;
    awaiting_read(lane, strand);
    const struct seen_await_record seen = {
        .type = RECORD_SEEN_AWAIT,
        .context = context_for(&strand->cause.owner, &strand->memo),
        .timestamp = time,
        .stack = write_stack(lane, strand),
        .length = (int64_t)((time / period - since / period) * period)};
    lane_return(lane);
    if (seen.stack)
        record_all(&seen, 1);
}

void awaiting_begin_on(struct strand *strand, uint64_t stack)
{
    begin(strand, stack);
    record(strand, now());
}

static void note_if_task(uintptr_t task, void *has_task)
{
    *(bool *)has_task |= python_type_is_named(tap_reader(), task, "Task");
}

void awaiting_note_start(void)
{
    recording_start = now();
    cpu_time_at_start = thread_cpu_time(0, CPU_EXACT);
}

/* The task that began the recording ran on until its first suspension, which nobody saw. */
static uint64_t first_suspension(void)
{
    if (cpu_time_at_start) {
        recording_start += thread_cpu_time(0, CPU_EXACT) - cpu_time_at_start;
        cpu_time_at_start = 0;
    }
    return recording_start;
}

void awaiting_catch_up(struct strand *strand)
{
    struct lane *lane = recording_start && awaits_are_recorded() ? lane_borrow() : NULL;
    if (!lane)
        return;
    bool has_task = false;
    uintptr_t future = awaiting_read(lane, strand);
    awaits_visit(tap_reader(), &lane->python, future, note_if_task, &has_task);
    begin(strand, has_task ? 0 : write_stack(lane, strand));
    lane_return(lane);
    strand->is_suspended = true;
    record(strand, first_suspension());
}

static void release_children(struct strand *strand, uint64_t time)
{
    struct lane *lane = strand->awaiting.children && awaits_are_recorded() ? lane_borrow() : NULL;
    for (struct strand *child; (child = strand->awaiting.children);) {
        unlink_child(child);
        /* A coroutine may be finalised on another thread, while these run. */
        if (lane && child->awaiting.thread == this_thread->id)
            restack(child, lane, time, 0);
    }
    if (lane)
        lane_return(lane);
}

void awaiting_end(struct strand *strand)
{
    strand->is_suspended = false;
    if (!awaits_are_recorded() && !strand->awaiting.children && !strand->awaiting.lazy_since)
        return;
    first_suspension();
    strand->awaiting.resumed_at = now();
    if (strand->awaiting.lazy_since)
        end_lazy_await(strand, strand->awaiting.resumed_at);
    record(strand, strand->awaiting.resumed_at);
    release_children(strand, strand->awaiting.resumed_at);
}

void awaiting_forget(struct strand *strand)
{
    if (strand->is_suspended)
        awaiting_end(strand);
    struct strand *parent = strand->awaiting.parent;
    if (parent) {
        unlink_child(strand);
        record(parent, now());
    }
}

/* The turns of asyncio's own loop are seen on its stack, from outside too. */
void awaiting_note_stall(const struct strand *strand, uint64_t time)
{
    uint64_t start = strand->awaiting.resumed_at;
    if (time < start + SHORTEST_STALL || !start || !strand->is_of_loop || !awaits_are_recorded() ||
        (strand->kind == STRAND_COROUTINE && role_of_frame(tap_frame()) == CODE_CALLBACK))
        return;
    struct loop_turn_record edges[2];
    edges[0] = edges[1] = (struct loop_turn_record){
        .type = RECORD_LOOP_TURN, .tid = this_thread->tid, .timestamp = start, .turn = start};
    edges[1].timestamp = time;
    record_all(edges, COUNT_OF(edges));
}

uint32_t awaiting_expect_job(struct strand *strand, uintptr_t frame, bool is_elsewhere)
{
    struct python_reader reader = tap_reader();
    struct awaiting *awaiting = &strand->awaiting;
    awaiting->job_frame = frame;
    awaiting->job_offset = python_bytecode_offset(reader, frame, python_code_of(reader, frame));
    awaiting->job_is_elsewhere = is_elsewhere;
    awaiting->running_jobs = 0;
    return ++awaiting->job_serial;
}

void awaiting_count_job(struct strand *strand, uint32_t job_serial, int change)
{
    if (strand->awaiting.job_serial != job_serial)
        return;
    strand->awaiting.running_jobs += (uint32_t)change;
    record(strand, now());
}
