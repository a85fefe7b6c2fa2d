#include "agent/capture/thread_facts.h"

#include "agent/capture/elders.h"
#include "agent/capture/python.h"

#include <pthread.h>
#include <sys/prctl.h>

void thread_record_names(struct lane *lane, struct thread *thread)
{
    if (lane->python.count)
        python_name_thread(lane, lane->python.frames[lane->python.count - 1].address, thread->id,
                           &thread->python_name_digest);
    char name[16] = "";
    SYSCALL(SYS_prctl, PR_GET_NAME, name);
    uint64_t digest = digest_of(name, sizeof name);
    if (digest != thread->kernel_name_digest)
        write_kernel_thread_name_fact(
            &lane->writer,
            (struct kernel_thread_name_fact){.thread = thread->id, .name = string_field(name)});
    thread->kernel_name_digest = digest;
    process_record_title(lane);
}

void thread_begin(struct thread *thread)
{
    int tid = (int)SYSCALL(SYS_gettid);
    uint32_t told_id = thread->was_running ? elders_claim(tid) : 0;
    if (told_id)
        thread->context = thread->id = told_id;
    struct lane *lane = lane_borrow();
    if (lane) {
        const struct thread_fact fact = {.id = thread->id,
                                         .process = process_id(),
                                         .tid = tid,
                                         .cpu_time = thread_cpu_time(0, CPU_EXACT),
                                         .was_running = thread->was_running};
        if (!told_id)
            write_thread_fact(&lane->writer, fact);
        if (thread->was_running) /* Its frames tell its name. */
            python_capture(lane, thread);
        thread_record_names(lane, thread);
        runnable_begin(&thread->runnable, tid, fact.cpu_time, thread->was_running);
        lane_return(lane);
    }
    thread->handle = pthread_self();
    thread->process = process_id();
    thread->is_walking = false;
    thread->tid = tid;
    this_thread = thread;
}

void thread_record_clock(struct lane *lane, const struct thread *thread, enum clock_role role)
{
    int tid = thread->tid;
    uint64_t cpu_time = tid ? thread_cpu_time(tid, CPU_EXACT) : 0, waited;
    if (!cpu_time || thread->tid != tid)
        return;
    spool_write(&lane->writer, &(struct thread_clock_record){.type = RECORD_THREAD_CLOCK,
                                                             .role = role,
                                                             .thread = thread->id,
                                                             .timestamp = now(),
                                                             .cpu_time = cpu_time});
    if (role == CLOCK_LAST && runnable_read(&thread->runnable, tid, cpu_time, &waited))
        spool_write(&lane->writer, &(struct runnable_record){.type = RECORD_RUNNABLE,
                                                             .thread = thread->id,
                                                             .timestamp = now(),
                                                             .waited = waited});
}

void thread_record_own_clock(enum clock_role role)
{
    struct lane *lane = this_thread ? lane_borrow() : NULL;
    if (!lane)
        return;
    thread_record_clock(lane, this_thread, role);
    lane_return(lane);
}

void threads_record_clocks(enum clock_role role)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return;
    for (const struct thread *thread = threads; thread; thread = thread->next)
        if (thread->process == process_id())
            thread_record_clock(lane, thread, role);
    if (this_thread)
        thread_record_names(lane, this_thread);
    lane_return(lane);
}

void thread_end(void)
{
    struct thread *thread = this_thread;
    struct lane *lane = is_recording() && thread_is_current() ? lane_borrow() : NULL;
    if (lane) {
        thread_record_names(lane, thread);
        thread_record_clock(lane, thread, CLOCK_LAST);
        lane_return(lane);
    }
    this_thread = NULL;
    thread_release(thread);
}
