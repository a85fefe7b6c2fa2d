#include "outside/endings.h"

#include "outside/go_locks.h"
#include "outside/rota.h"
#include "outside/samples.h"
#include "outside/states.h"

enum { LINGERING = 200000000 };

static uint64_t cpu_time;

static void write_clock(struct thread *thread, const struct schedule *schedule, uint64_t time)
{
    cpu_time += schedule->running - thread->recorded_clock;
    thread->recorded_clock = schedule->running;
    if (thread->process->has_agent)
        return;
    uint64_t waited = schedule->runnable - thread->runnable_before;
    spool_write(&writer, &(struct thread_clock_record){.type = RECORD_THREAD_CLOCK,
                                                       .thread = thread->id,
                                                       .timestamp = time,
                                                       .cpu_time = schedule->running});
    spool_write(&writer, &(struct runnable_record){.type = RECORD_RUNNABLE,
                                                   .thread = thread->id,
                                                   .timestamp = time,
                                                   .waited = waited});
}

static void record_clock(struct thread *thread)
{
    struct schedule schedule;
    thread->has_run = !thread->exited_at && thread_read_schedule(thread, &schedule) &&
                      (schedule.running != thread->recorded_clock || !thread->has_clock);
    if (thread->has_run)
        write_clock(thread, &schedule, now());
    thread->has_clock = true;
}

void thread_end(struct thread *thread, uint64_t time)
{
    if (thread->stops.seen.running > thread->recorded_clock)
        write_clock(thread, &thread->stops.seen, thread->stops.seen_at);
    if (thread->tid == thread->process->pid)
        go_locks_end(thread->process, thread->exited_at ? thread->exited_at : time);
    samples_end_thread(thread);
    states_end_thread(thread, time);
    thread_remove(thread, time);
}

static struct process *replace_process(int pid, const char *name, uint64_t time)
{
    struct process *old = find_process(pid), *process = begin_process(pid, old, name, time);
    for (struct thread *thread = threads, *next; old && thread; thread = next) {
        next = thread->next;
        if (thread->process == old)
            thread_end(thread, time);
    }
    return process;
}

void threads_note_spawn(int pid, const char *name, uint64_t time)
{
    begin_thread(replace_process(pid, name, time), pid, time, false);
}

void threads_note_exec(int pid, const char *name, uint64_t time)
{
    struct process *process = replace_process(pid, name, time);
    /* A thread's clocks run on across an exec, so they are read as if it had been there before. */
    thread_rename(begin_thread(process, pid, time, true), name, time);
}

/* A thread can run without a sample, as in the kernel if that may not be sampled. So those that
 * seem idle take turns too. */
void threads_record_clocks(void)
{
    enum { IDLE_READINGS_A_ROUND = 32 };
    static struct rota idle;
    uint64_t time = now();
    rota_begin_round(&idle, IDLE_READINGS_A_ROUND);
    for (struct thread *thread = threads, *next; thread; thread = next) {
        next = thread->next;
        if (!thread->process->has_agent && (thread->has_run || rota_is_turn_of_next(&idle)))
            record_clock(thread);
        if (thread->exited_at && time - thread->exited_at > LINGERING)
            thread_end(thread, time);
    }
}

uint64_t threads_cpu_time(void)
{
    return cpu_time;
}

void threads_end_all(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next)
        record_clock(thread);
    for (uint64_t time = now(); threads;)
        thread_end(threads, time);
}
