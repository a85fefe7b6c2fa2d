#include "outside/stops.h"

#include "outside/rings.h"
#include "outside/walk.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_OWED = 4 };
/* A traced process cannot gain privileges, so one that is about to exec is best left alone. */
enum { YOUNGEST_TRACED = 3000000 };

static bool is_ending;

#define BIT(number) (1ul << ((number) - 1))

struct signal_sets {
    uint64_t blocked, ignored, caught;
};

static struct signal_sets read_signal_sets(const struct task *task)
{
    char text[4096];
    struct signal_sets sets = {.blocked = ~0ul, .caught = ~0ul};
    const char *start =
        task_read(task, "status", NULL, text, sizeof text) ? strstr(text, "\nSigBlk:") : NULL;
    if (start)
        sscanf(start, " SigBlk: %lx SigIgn: %lx SigCgt: %lx", &sets.blocked, &sets.ignored,
               &sets.caught);
    return sets;
}

/* One that does nothing if it gets past the recorder, and that cannot stay pending; or 0. */
static int harmless_signal(const struct task *task)
{
    struct signal_sets sets = read_signal_sets(task);
    uint64_t used = sets.blocked | sets.caught;
    return !(used & BIT(SIGWINCH)) ? SIGWINCH : !(used & BIT(SIGURG)) ? SIGURG : 0;
}

static void close_stoppers(struct task *task)
{
    for (size_t event = 0; event < request.event_count; event++) {
        if (task->stoppers[event] > 0)
            close(task->stoppers[event]);
        task->stoppers[event] = 0;
    }
}

static void reap_ended_threads(int number)
{
    (void)number;
    for (const struct task *task = tasks; task; task = task->next) {
        enum { IF_ENDED = WEXITED | WNOHANG | __WALL };
        siginfo_t info = {0};
        if (task->tracing == TRACED && task->tid != task->process->pid &&
            SYSCALL(SYS_waitid, P_PID, task->tid, &info, IF_ENDED | WNOWAIT, 0) == 0 &&
            info.si_pid && info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
            SYSCALL(SYS_waitid, P_PID, task->tid, &info, IF_ENDED, 0);
    }
}

/* Seizing waits for an exec, which in turn waits until its traced threads have been reaped. */
static bool seize(int tid)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGRTMAX};
    event._sigev_un._tid = (int)SYSCALL(SYS_gettid);
    int timer;
    sigaction(SIGRTMAX, &(struct sigaction){.sa_handler = reap_ended_threads}, NULL);
    if (SYSCALL(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0)
        return false;
    SYSCALL(SYS_timer_settime, timer, 0, (&(struct itimerspec){{0, 2000000}, {0, 2000000}}));
    bool is_seized = ptrace(PTRACE_SEIZE, tid, 0, 0) == 0;
    SYSCALL(SYS_timer_delete, timer);
    return is_seized;
}

static int open_stopper(int tid, const struct event *event, int number)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = (uint32_t)event->type,
                                         .config = event->config,
                                         .sample_period = event->period,
                                         .exclude_kernel = 1,
                                         .exclude_hv = 1};
    int descriptor =
        (int)SYSCALL(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (descriptor < 0)
        return -1;
    /* In this order, since O_ASYNC alone would send a signal that kills. */
    if (fcntl(descriptor, F_SETSIG, number) ||
        fcntl(descriptor, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, tid}) ||
        fcntl(descriptor, F_SETFL, O_ASYNC)) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

bool stops_defer(struct task *task, struct sample_record *sample)
{
    struct process *process = task->process;
    if (!process->target.has_python || is_ending || task->exited_at ||
        now() - process->forked_at < YOUNGEST_TRACED)
        return false;
    int *stopper = &task->stoppers[sample->flags];
    int number = *stopper || task->tracing == NOT_TRACEABLE ? 0 : harmless_signal(task);
    if (number && task->tracing == NOT_TRACED) {
        task->tracing = seize(task->tid) ? TRACED : NOT_TRACEABLE;
        if (task->tracing == NOT_TRACEABLE && errno != ESRCH &&
            task_read_schedule(task, &(struct schedule){0}) && !target_is_gone(&process->target))
            notice_once(NOTICE_NO_STOPS);
    }
    if (number && task->tracing == TRACED)
        *stopper = open_stopper(task->tid, &request.events[sample->flags], number);
    struct sample_record *owed = &task->owed[sample->flags];
    sample->weight += owed->weight;
    bool is_deferred = *stopper > 0 && sample->weight <= MOST_OWED;
    if (*stopper > 0 && !is_deferred) /* The thread may have blocked the signal since. */
        close_stoppers(task);
    sample->stack = owed->stack;
    *owed = *sample;
    owed->weight = is_deferred ? sample->weight : 0;
    return is_deferred;
}

bool stops_caused(const struct task *task, uint8_t event, const struct registers *sampled)
{
    if (task->tracing != TRACED || request.events[event].type != PERF_TYPE_SOFTWARE ||
        request.events[event].config != PERF_COUNT_SW_CONTEXT_SWITCHES)
        return false;
    struct user_regs_struct stopped;
    struct registers current = task->last_stop;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &stopped) == 0)
        current = registers_from_ptrace(&stopped);
    return !memcmp(sampled, &current, sizeof current) ||
           !memcmp(sampled, &task->last_stop, sizeof current);
}

static void settle(struct sample_record *owed)
{
    if (owed->weight)
        spool_write(&writer, owed);
    owed->weight = 0;
}

static int event_that_stopped(const struct task *task)
{
    siginfo_t info;
    if (ptrace(PTRACE_GETSIGINFO, task->tid, 0, &info) != 0 || info.si_code != POLL_IN ||
        (info.si_signo != SIGWINCH && info.si_signo != SIGURG))
        return -1;
    for (size_t event = 0; event < request.event_count; event++)
        if (task->stoppers[event] == info.si_fd)
            return (int)event;
    return -1;
}

static void sample_and_resume(struct task *task, int event)
{
    int tid = task->tid;
    struct user_regs_struct stopped;
    struct walked walked = {0};
    if (ptrace(PTRACE_GETREGS, tid, 0, &stopped) == 0) {
        const struct registers before = task->last_stop;
        task->last_stop = registers_from_ptrace(&stopped);
        task->handle = stopped.fs_base;
        walked = walk_still(task, &task->last_stop, NULL);
        /* A pending signal can abort a page fault, which then raises the next one, for ever. */
        if (request.events[event].period == 1 &&
            !memcmp(&before, &task->last_stop, sizeof before)) {
            rings_drain();
            if ((task = task_find(tid)))
                close_stoppers(task);
        }
    }
    uint64_t time = now();
    ptrace(PTRACE_CONT, tid, 0, 0);
    rings_drain();
    if (!walked.stack || !(task = task_find(tid)))
        return;
    record_loop_turn(task, time, walked.loop_turn);
    task->owed[event].stack = walked.stack;
    settle(&task->owed[event]);
}

/* The kernel discards an ignored signal only if its thread is not traced. So a call that one has
 * interrupted starts again, and the thread is let go, or further signals would put off the call's
 * timeout for ever. */
static bool undo_interruption(struct task *task, int number)
{
    struct user_regs_struct stopped;
    if (ptrace(PTRACE_GETREGS, task->tid, 0, &stopped) != 0 || !restart_interrupted_call(&stopped))
        return false;
    struct signal_sets sets = read_signal_sets(task);
    uint64_t usually_ignored = BIT(SIGCHLD) | BIT(SIGURG) | BIT(SIGWINCH);
    if (!(BIT(number) & (sets.ignored | (usually_ignored & ~sets.caught))))
        return false;
    close_stoppers(task);
    ptrace(PTRACE_SETREGS, task->tid, 0, &stopped);
    ptrace(PTRACE_DETACH, task->tid, 0, 0);
    task->tracing = NOT_TRACED;
    return true;
}

static void serve(int tid, int status)
{
    int number = status & 0xff;
    if (status >> 8 == PTRACE_EVENT_STOP) { /* Job control, which must hold as it would have. */
        ptrace(number == SIGTRAP ? PTRACE_CONT : PTRACE_LISTEN, tid, 0, 0);
        return;
    }
    struct task *task = task_find(tid);
    int event = task ? event_that_stopped(task) : -1;
    if (event >= 0)
        sample_and_resume(task, event);
    else if (!task || !undo_interruption(task, number))
        ptrace(PTRACE_CONT, tid, 0, number);
}

void stops_serve(void)
{
    enum { MOST_AT_ONCE = 64, OF_TRACEES = WEXITED | WSTOPPED | WNOHANG | __WALL | __WNOTHREAD };
    for (int count = 0; count < MOST_AT_ONCE; count++) {
        siginfo_t info = {0};
        /* Only a look: if the recorder dies now, a signal that was not taken is not lost. The end
         * of the recorder's own child is for the recorder to take. */
        if (waitid(P_ALL, 0, &info, OF_TRACEES | WNOWAIT) != 0 || !info.si_pid)
            return;
        if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED)
            serve(info.si_pid, info.si_status);
        else if ((uint64_t)info.si_pid != request.launched_pid)
            waitid(P_PID, (id_t)info.si_pid, &info, OF_TRACEES);
        else
            return;
    }
}

void stops_end_task(struct task *task)
{
    close_stoppers(task);
    for (size_t event = 0; event < request.event_count; event++)
        settle(&task->owed[event]);
}

void stops_end(void)
{
    is_ending = true;
    for (struct task *task = tasks; task; task = task->next)
        for (size_t event = 0; event < request.event_count; event++)
            if (task->stoppers[event] > 0)
                SYSCALL(SYS_ioctl, task->stoppers[event], PERF_EVENT_IOC_DISABLE, 0);
    usleep(1000); /* for signals that are on their way */
    stops_serve();
}
