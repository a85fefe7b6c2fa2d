#include "methods/tasks/jobs.h"

#include "agent/capture/stack.h"
#include "agent/capture/taps.h"
#include "base/address_map.h"
#include "base/slab.h"
#include "methods/tasks/awaiting.h"
#include "methods/tasks/handovers.h"
#include "methods/tasks/names.h"
#include "methods/tasks/scopes.h"
#include "methods/tasks/spans.h"

#include <sys/stat.h>

/* A job that hands on another, and so on, would make a new and longer stack each time. */
enum { DEEPEST_HANDOVER = 4 };
enum { BATCHER_REACH = 8, COROUTINE_REACH = 8 };

struct job {
    struct cause cause;
    uint32_t process;
    struct waiter {
        struct strand *strand; /* a task that may await it */
        uint32_t serial, job_serial;
    } waiter;
};

static struct slab slab;
/* By the item; and by joblib's Parallel, for the batches that it sends later from another thread.
 */
static struct address_map jobs;
static THREAD_LOCAL struct waiter own_waiter;
static THREAD_LOCAL bool has_job;
static const char JOB_TOKEN, SPAN_TOKEN;

static void keep(uintptr_t key, const struct job *job)
{
    struct job *kept = address_map_get(&jobs, key);
    if (!kept && (kept = slab_take(&slab, sizeof *kept)) && !address_map_put(&jobs, key, kept)) {
        slab_give(&slab, kept);
        return;
    }
    if (kept)
        *kept = *job;
}

static bool withdraw(uintptr_t key, struct job *job)
{
    struct job *kept = address_map_remove(&jobs, key);
    if (!kept)
        return false;
    *job = *kept;
    slab_give(&slab, kept);
    return job->process == process_id();
}

static uintptr_t nearest_frame(enum code_role role)
{
    uintptr_t frame = tap_frame();
    for (int step = 0; frame && step < BATCHER_REACH;
         step++, frame = python_caller(tap_reader(), frame))
        if (role_of_frame(frame) == role)
            return frame;
    return 0;
}

static uintptr_t nearest_coroutine(void)
{
    struct python_reader reader = tap_reader();
    uintptr_t frame = tap_frame();
    for (int step = 0; frame && step < COROUTINE_REACH;
         step++, frame = python_caller(reader, frame))
        if (PYTHON_FIELD(uint32_t, python_code_of(reader, frame), code_flags) & CODE_IS_COROUTINE)
            return frame;
    return 0;
}

static struct job job_from_here(struct strand *strand, enum frame_marker marker,
                                const struct frame_link *frame)
{
    struct job job = {.cause = strand->cause, .process = process_id()};
    /* A call's own figures would not agree with totals that hold another thread's time. */
    if (!(settings.methods & METHOD_CALLS) && job.cause.depth < DEEPEST_HANDOVER) {
        uint64_t here = capture_here(this_thread, frame);
        job.cause.base = here ? stack_extend(here, make_frame(FRAME_MARKER, 0, marker)) : 0;
        job.cause.depth++;
    }
    if (strand->cause.seeks == SEEKS_HANDLER) /* It will be found there. */
        strand->cause.seeks = SEEKS_NOTHING;
    uintptr_t coroutine =
        strand->kind == STRAND_COROUTINE && awaits_are_recorded() ? nearest_coroutine() : 0;
    if (coroutine)
        job.waiter = (struct waiter){
            .strand = strand,
            .serial = strand->task.serial,
            .job_serial = awaiting_expect_job(strand, coroutine, marker == MARKER_OTHER_PROCESS)};
    return job;
}

static bool describe_job(struct job *job, enum frame_marker marker, const struct frame_link *frame)
{
    struct python_reader reader = tap_reader();
    struct strand *strand = strand_current();
    uintptr_t batcher = nearest_frame(CODE_BATCHES);
    uintptr_t parallel = batcher ? python_local(reader, batcher, 0) : 0;
    const struct job *first =
        parallel && nearest_frame(CODE_BATCHES_LATER) ? address_map_get(&jobs, parallel) : NULL;
    if (!strand)
        return false;
    *job = first ? *first : job_from_here(strand, marker, frame);
    if (parallel && !first)
        keep(parallel, job);
    return job->process == process_id();
}

static void tell_waiter(struct waiter waiter, int change)
{
    if (waiter.strand && waiter.strand->task.serial == waiter.serial)
        awaiting_count_job(waiter.strand, waiter.job_serial, change);
}

/* Returns whether the job is to look for its request's handler. */
static bool begin(const struct job *job, uintptr_t callable, uintptr_t arguments,
                  uintptr_t root_frame)
{
    struct strand *strand = strand_current();
    if (!strand || !scope_open_cause(strand, (uintptr_t)&JOB_TOKEN, &job->cause, root_frame))
        return false;
    has_job = true;
    tell_waiter(own_waiter = job->waiter, 1);
    /* Only wall can say why one was slow, and a span for each is not free. */
    uint32_t name =
        !job->cause.owner.span && awaits_are_recorded() ? name_if_users(callable, arguments) : 0;
    if (name)
        scope_open_span(strand, (uintptr_t)&SPAN_TOKEN, SPAN_OF_JOB, name);
    /* Before 3.12 the watch is dear, so it opens only for a handler that the callable hides. */
    if (job->cause.seeks && (name = name_if_users(callable, arguments)))
        scope_name_request(
            strand, job->cause.seeks == SEEKS_HANDLER ? SPAN_GETS_NAME : SPAN_GETS_FALLBACK, name);
    if (name)
        strand->cause.seeks = SEEKS_NOTHING;
    return strand->cause.seeks == SEEKS_HANDLER;
}

bool jobs_has_one(void)
{
    return has_job;
}

void jobs_end(void)
{
    if (!has_job)
        return;
    has_job = false;
    spans_stop_seeking();
    strands_lock();
    struct strand *strand = strand_current();
    if (strand)
        scope_close(strand, (uintptr_t)&JOB_TOKEN);
    tell_waiter(own_waiter, -1);
    strands_unlock();
}

void jobs_hand_over_item(uintptr_t item, const struct frame_link *frame)
{
    struct job job;
    strands_lock();
    if (describe_job(&job, MARKER_OTHER_THREAD, frame))
        keep(item, &job);
    strands_unlock();
}

void jobs_take_item(uintptr_t item, uintptr_t callable, uintptr_t arguments)
{
    struct job job;
    strands_lock();
    bool seeks = withdraw(item, &job) && begin(&job, callable, arguments, 0);
    strands_unlock();
    if (seeks)
        spans_seek_in_job();
}

void jobs_give_item_to(uintptr_t item, struct strand *task)
{
    struct job job;
    if (item && withdraw(item, &job)) {
        job.cause.owner.task = task->cause.owner.task;
        task->cause = job.cause;
    }
}

void jobs_drop_item(uintptr_t item)
{
    strands_lock();
    withdraw(item, &(struct job){0});
    strands_unlock();
}

/* Each process has its own object for a queue, but the same pipe. 0 if it has none. */
static uint64_t pipe_of(uintptr_t queue)
{
    struct python_reader reader = tap_reader();
    uintptr_t handle =
        python_attribute(reader, python_attribute(reader, queue, "_reader"), "_handle");
    struct stat status = {0};
    if (handle)
        SYSCALL(SYS_fstat, python_small_number(reader, handle), &status);
    return status.st_ino;
}

static uint64_t identity_of(uintptr_t queue, uint64_t pipe)
{
    return pipe ? mix(pipe) : digest_add(process_id(), queue);
}

void jobs_hand_over_numbered(uintptr_t queue, uint32_t number, const struct frame_link *frame)
{
    uint64_t pipe = pipe_of(queue);
    struct job job;
    strands_lock();
    if (describe_job(&job, pipe ? MARKER_OTHER_PROCESS : MARKER_OTHER_THREAD, frame))
        handovers_put(identity_of(queue, pipe), number, &job.cause);
    strands_unlock();
}

void jobs_take_numbered(uintptr_t queue, uint32_t number, uintptr_t callable, uintptr_t arguments,
                        uintptr_t worker_frame)
{
    uint64_t pipe = pipe_of(queue);
    struct job job = {0};
    strands_lock();
    /* A forked worker still has the frames from which its pool was made. */
    if (handovers_get(identity_of(queue, pipe), number, &job.cause))
        begin(&job, callable, arguments, pipe && job.cause.base ? worker_frame : 0);
    strands_unlock();
}
