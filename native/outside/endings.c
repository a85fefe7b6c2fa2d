#include "outside/endings.h"

#include "outside/samples.h"
#include "outside/states.h"

enum { LINGERING = 200000000 };

void thread_end(struct thread *thread, uint64_t time)
{
    samples_end_thread(thread);
    states_end_thread(thread);
    thread_remove(thread, time);
}

void threads_note_exec(int pid, const char *name, uint64_t time)
{
    struct process *old = find_process(pid), *process = begin_process(pid, old, name, time);
    for (struct thread *thread = threads, *next; old && thread; thread = next) {
        next = thread->next;
        if (thread->process == old)
            thread_end(thread, time);
    }
    /* A thread's clocks run on across an exec, so they are read as if it had been there before. */
    thread_rename(begin_thread(process, pid, time, true), name, time);
}

static void record_clock(struct thread *thread)
{
    struct schedule schedule;
    thread->has_run = !thread->exited_at && thread_read_schedule(thread, &schedule) &&
                      schedule.running != thread->recorded_clock;
    if (!thread->has_run)
        return;
    thread->recorded_clock = schedule.running;
    uint64_t time = now(), waited = schedule.runnable - thread->runnable_before;
    if (request.has_agent)
        return;
    spool_write(&writer, &(struct thread_clock_record){.type = RECORD_THREAD_CLOCK,
                                                       .thread = thread->id,
                                                       .timestamp = time,
                                                       .cpu_time = schedule.running});
    spool_write(&writer, &(struct runnable_record){.type = RECORD_RUNNABLE,
                                                   .thread = thread->id,
                                                   .timestamp = time,
                                                   .waited = waited});
}

/* A thread can run without a sample, as in the kernel if that may not be sampled. So those that
 * seem idle take turns too. */
void threads_record_clocks(void)
{
    enum { IDLE_READINGS_A_ROUND = 32 };
    static size_t round, idle_count;
    size_t turns = idle_count / IDLE_READINGS_A_ROUND + 1, turn = round++ % turns;
    uint64_t time = now();
    idle_count = 0;
    for (struct thread *thread = threads, *next; thread; thread = next) {
        next = thread->next;
        if (!request.has_agent && (thread->has_run || idle_count++ % turns == turn))
            record_clock(thread);
        if (thread->exited_at && time - thread->exited_at > LINGERING)
            thread_end(thread, time);
    }
}

void threads_end_all(void)
{
    for (uint64_t time = now(); threads; thread_end(threads, time))
        record_clock(threads);
}
