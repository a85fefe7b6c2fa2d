#include "outside/stopped_samples.h"

#include "outside/repairs.h"
#include "outside/rota.h"
#include "outside/stops.h"
#include "outside/walk.h"

enum { IDLE_AFTER = 50000000, IDLE_LOOKS = 24 };
/* One stack does not stand for more CPU time than this, or two periods. The rest has no sample. */
enum { LONGEST_SHARE = 50000000 };

/* The kernel tries a process's oldest threads first, and those come last in the list. */
static void name_bystanders(const struct thread *chosen, struct stop_request *asked)
{
    bool takes_signals = chosen->tid == chosen->process->pid || chosen->has_had_children;
    size_t count = 0;
    for (const struct thread *each = threads; takes_signals && each; each = each->next)
        if (each->stops.makes_fragile_calls && each->process == chosen->process && each != chosen &&
            !each->exited_at)
            asked->bystanders[count++ % MOST_BYSTANDERS] = each->tid;
    asked->bystander_count = count < MOST_BYSTANDERS ? count : MOST_BYSTANDERS;
}

/* A thread that was woken from one counts as running before it has a processor. */
static bool is_wait(const struct traced_call *call)
{
    switch (call->number) {
    case SYS_futex:
    case SYS_restart_syscall:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SELECT_CALL:
    case SYS_pselect6:
    case POLL_CALL:
    case SYS_ppoll:
    case EPOLL_WAIT_CALL:
    case SYS_epoll_pwait: return true;
    default: return false;
    }
}

static uint64_t periods_owed(const struct thread *thread)
{
    int64_t time = (int64_t)(thread->stops.seen.running - thread->stops.sampled_clock);
    return time > 0 ? ((uint64_t)time + settings.period / 2) / settings.period : 0;
}

static void record(struct thread *thread, uint64_t time, uint64_t stack)
{
    uint64_t periods = periods_owed(thread), most = LONGEST_SHARE / settings.period + 2;
    if (!periods || !stack)
        return;
    thread->stops.sampled_clock += periods * settings.period;
    spool_write(&writer,
                &(struct outside_sample_record){.type = RECORD_OUTSIDE_SAMPLE,
                                                .cpu = -1,
                                                .tid = thread->tid,
                                                .timestamp = time,
                                                .stack = stack,
                                                .periods = periods < most ? periods : most});
}

static bool is_still_stopped(struct thread *thread)
{
    (void)thread;
    bool was_in_force = stop_is_in_force();
    stop_release();
    return was_in_force;
}

static void note_refusal(struct thread *thread)
{
    if (thread->stops.transfer_stack) /* The tracer is still seeing that call through. */
        record(thread, now(), thread->stops.transfer_stack);
    else if (periods_owed(thread) * settings.period > LONGEST_SHARE)
        notice_once(NOTICE_STOPS_REFUSED);
}

static void sample(struct thread *thread)
{
    struct stop_request asked = {.pid = thread->process->pid, .tid = thread->tid};
    struct stop stop;
    name_bystanders(thread, &asked);
    enum stop_outcome outcome = stop_thread(&asked, &stop);
    if (outcome == STOP_REFUSED)
        note_refusal(thread);
    if (outcome != STOP_MADE)
        return;
    /* The kernel brings a thread's clock up to date when it leaves its processor. */
    uint64_t slices = thread->stops.seen.slices;
    thread_read_schedule(thread, &thread->stops.seen);
    thread->stops.seen_at = stop.time;
    bool is_fragile = is_fragile_call(stop.call.number);
    bool had_processor = thread->stops.seen.slices == slices;
    struct walked walked = {0};
    if (periods_owed(thread) && (had_processor || !is_wait(&stop.call)))
        walked = walk_still(thread, &stop.registers, is_still_stopped);
    if (stop_is_in_force())
        stop_release();
    record(thread, stop.time, walked.stack);
    record_loop_turn(thread, stop.time, walked.loop_turn);
    thread->stops.transfer_stack = is_fragile && stop.call.result > 0 ? walked.stack : 0;
}

/* Returns whether it has run since the last look, and is running still. */
static bool look_at(struct thread *thread)
{
    struct schedule schedule;
    if (!thread_read_schedule(thread, &schedule)) {
        thread_note_exit(thread, now());
        thread->process->has_stirred = true;
        return false;
    }
    if (schedule.slices == thread->stops.seen.slices &&
        schedule.running == thread->stops.seen.running)
        return false;
    /* At the first look, it may have been blocked for long. */
    thread->stops.stirred_at = schedule.running != thread->stops.sampled_clock ? now() : 0;
    thread->stops.seen = schedule;
    thread->stops.seen_at = now();
    thread->has_run = thread->has_stirred = true;
    long call = thread_read_call(thread, &thread->syscall).number;
    thread->stops.makes_fragile_calls |= is_fragile_call(call);
    return call == NOT_BLOCKED;
}

void stopped_samples_take(void)
{
    static struct rota idle;
    struct thread *due = NULL;
    uint64_t time = now();
    rota_begin_round(&idle, IDLE_LOOKS);
    for (struct thread *thread = threads; thread; thread = thread->next) {
        bool is_idle = thread->stops.seen_at && time - thread->stops.stirred_at > IDLE_AFTER;
        if (thread->exited_at || thread->process->has_agent ||
            (is_idle && !rota_is_turn_of_next(&idle)) || !look_at(thread))
            continue;
        thread->stops.next_due = due;
        due = thread;
    }
    /* Only now is every bystander known. */
    for (; due; due = due->stops.next_due)
        sample(due);
}
