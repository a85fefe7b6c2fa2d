#include "outside/stopper.h"

#include "outside/precedence.h"
#include "outside/proc_files.h"
#include "outside/repairs.h"
#include "outside/resumed.h"

#include <dirent.h>
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { AT_SYSTEM_CALL = SIGTRAP | 0x80 }; /* as PTRACE_O_TRACESYSGOOD reports it */

struct tracee {
    int tid;
    bool is_attached, is_awaited;
    bool is_stopped, is_at_call, is_in_group_stop;
    bool is_outside_calls; /* known only of the chosen thread */
    int signal;            /* that it was about to take */
    struct transfer transfer;
    struct restart restart;
};

/* The first is the thread that was asked for. */
struct tracees {
    int pid;
    size_t count;
    bool keeps_bystanders;
    struct tracee each[1 + MOST_BYSTANDERS];
};

static int line;
static _Atomic int server_count;
static _Atomic bool guards_any; /* Some request has named bystanders. */
static _Atomic int guard;       /* the last server to have bystanders, unless it has let them go */

static struct tracee seize(int tid)
{
    return (struct tracee){.tid = tid,
                           .is_attached = !ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACESYSGOOD)};
}

static void interrupt(struct tracee *tracee)
{
    if (tracee->is_attached && !tracee->is_awaited && !tracee->is_stopped)
        tracee->is_awaited = !ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0);
}

/* Waits until one of them stops or ends. Returns false if the alarm comes first. */
static bool take_event(struct tracees *all)
{
    enum { OWN_TRACEES = __WALL | __WNOTHREAD };
    /* A stop that has been waited for loses its signal if the tracer dies, so this only looks. */
    siginfo_t event = {0};
    bool are_all_gone = waitid(P_ALL, 0, &event, WEXITED | WSTOPPED | WNOWAIT | OWN_TRACEES) != 0;
    if (are_all_gone && errno == EINTR)
        return false;
    bool is_stop = event.si_code == CLD_TRAPPED, is_known = false;
    for (struct tracee *each = all->each; each < all->each + all->count; each++)
        if (are_all_gone || each->tid == event.si_pid) {
            is_known = true;
            each->is_awaited = false;
            each->is_attached = each->is_stopped = is_stop;
            each->is_at_call = event.si_status == AT_SYSTEM_CALL;
            each->is_in_group_stop =
                event.si_status >> 8 == PTRACE_EVENT_STOP && (event.si_status & 0xff) != SIGTRAP;
            each->signal = event.si_status < NSIG ? event.si_status : 0;
        }
    if (!are_all_gone && !is_stop)
        waitid(P_PID, (id_t)event.si_pid, &event, WEXITED | WNOHANG | OWN_TRACEES);
    else if (is_stop && !is_known) /* An exec has given it the id of its process. */
        ptrace(PTRACE_DETACH, event.si_pid, 0, event.si_status < NSIG ? event.si_status : 0);
    return true;
}

/* One that was woken for a signal which another thread then takes would not stop by itself. */
static void catch_woken_bystanders(struct tracees *all)
{
    for (struct tracee *each = all->each + 1; each < all->each + all->count; each++)
        if (each->is_attached && !each->is_awaited && proc_state(all->pid, each->tid) != 'S')
            interrupt(each);
}

static bool has_shared_signal(int tid)
{
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &(siginfo_t){0}) > 0;
}

static void resume(struct tracees *all, struct tracee *tracee)
{
    int tid = tracee->tid;
    bool is_chosen = tracee == all->each;
    bool may_need_repair = !tracee->is_outside_calls;
    bool goes_on = may_need_repair && transfer_goes_on(&tracee->transfer, all->pid, tid,
                                                       tracee->is_at_call, tracee->signal);
    if (may_need_repair && !goes_on) {
        tracee->transfer = (struct transfer){0};
        restart_if_interrupted(&tracee->restart, tid, tracee->signal);
        tracee->restart.is_set_up = false;
    }
    /* To detach also puts a thread back into a stop of its whole process. */
    tracee->is_attached =
        goes_on || (!is_chosen && all->keeps_bystanders && !tracee->is_in_group_stop);
    if (guards_any)
        resumed_add(all->pid, tid);
    /* A thread takes any waiting signal as it resumes, so the later this look, the better. */
    if (all->count > 1 && has_shared_signal(tid))
        catch_woken_bystanders(all);
    if (goes_on)
        ptrace(PTRACE_SYSCALL, tid, 0, 0);
    else
        ptrace(tracee->is_attached ? PTRACE_CONT : PTRACE_DETACH, tid, 0, tracee->signal);
    tracee->is_stopped = false;
    tracee->is_awaited = goes_on;
    if (is_chosen)
        catch_woken_bystanders(all);
}

/* Returns whether any is yet to stop. */
static bool resume_from(struct tracees *all, size_t first)
{
    bool is_any_awaited = false;
    for (struct tracee *each = all->each + first; each < all->each + all->count; each++)
        if (each->is_stopped)
            resume(all, each);
    for (struct tracee *each = all->each; each < all->each + all->count; each++)
        is_any_awaited |= each->is_awaited;
    return is_any_awaited;
}

/* Until it has ended, its bystanders cannot be traced again. */
static bool has_guard_ended(void)
{
    enum { PATIENCE = 300000, NAP = 20000 };
    for (uint64_t start = now(); guard && SYSCALL(SYS_tgkill, getpid(), guard, 0) == 0;) {
        if (now() - start > PATIENCE)
            return false;
        nanosleep(&(struct timespec){0, NAP}, NULL);
    }
    guard = 0;
    return true;
}

static struct stop make_stop(const struct stop_request *asked, struct tracees *all)
{
    if (!has_guard_ended() && asked->bystander_count)
        return (struct stop){.outcome = STOP_REFUSED};
    guards_any = guards_any || asked->bystander_count;
    if (asked->bystander_count && !resumed_have_all_run(asked->pid, asked->tid))
        return (struct stop){.outcome = STOP_TOO_SLOW};
    if (proc_state(asked->pid, asked->tid) != 'R')
        return (struct stop){.outcome = STOP_NOT_RUNNING};
    struct tracee *chosen = all->each;
    for (all->count = 1; all->count <= asked->bystander_count; all->count++)
        all->each[all->count] = seize(asked->bystanders[all->count - 1]);
    *chosen = seize(asked->tid);
    if (!chosen->is_attached)
        return (struct stop){
            .outcome = proc_state(asked->pid, asked->tid) == 'R' ? STOP_REFUSED : STOP_NOT_RUNNING};
    for (interrupt(chosen); chosen->is_awaited; resume_from(all, 1))
        take_event(all);
    traced_registers registers;
    if (!chosen->is_stopped || !traced_read(chosen->tid, &registers))
        return (struct stop){.outcome = STOP_NOT_RUNNING};
    struct stop stop = {.outcome = STOP_MADE, .time = now(), .call = traced_call_of(&registers)};
    registers_from_traced(&stop.registers, &registers);
    chosen->is_outside_calls = stop.call.number < 0;
    if (stop.call.result == -EINTR) /* at once, in case this process is killed */
        restart_if_interrupted(&chosen->restart, chosen->tid, chosen->signal);
    return stop;
}

/* A transfer may wait for long, and bystanders are not kept for that. */
static void see_through(struct tracees *all)
{
    enum { LONGEST_GUARD = 20000000 };
    int self = (int)SYSCALL(SYS_gettid);
    struct sigevent alarm = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM, ._sigev_un._tid = self};
    struct timespec interval = {0, LONGEST_GUARD};
    int timer = -1;
    uint64_t mask = 1ul << (SIGALRM - 1);
    SYSCALL(SYS_rt_sigprocmask, SIG_UNBLOCK, &mask, NULL, KERNEL_SIGSET_BYTES);
    SYSCALL(SYS_timer_create, CLOCK_MONOTONIC, &alarm, &timer);
    SYSCALL(SYS_timer_settime, timer, 0, (&(struct itimerspec){interval, interval}), NULL);
    while (resume_from(all, 0)) {
        if (take_event(all))
            continue;
        SYSCALL(SYS_timer_settime, timer, 0, &(struct itimerspec){0}, NULL);
        all->keeps_bystanders = false;
        for (size_t i = 1; i < all->count; i++)
            interrupt(&all->each[i]);
        atomic_compare_exchange_strong(&guard, &(int){self}, 0);
    }
    SYSCALL(SYS_timer_delete, timer);
}

static void start_server(void);

/* Only its tracer's end detaches a thread without waking it. So a server that has bystanders, or
 * must see a transfer through, hands over to a new one. */
static void *serve(void *unused)
{
    struct stop_request asked;
    for (ssize_t size; (size = recv(line, &asked, sizeof asked, 0)) > 0;) {
        if (size != sizeof asked) /* the end of a stop */
            continue;
        bind_to(asked.cpu);
        struct tracees all = {.pid = asked.pid, .keeps_bystanders = true};
        struct stop stop = make_stop(&asked, &all);
        if (send(line, &stop, sizeof stop, MSG_NOSIGNAL) > 0 && stop.outcome == STOP_MADE)
            poll(&(struct pollfd){line, POLLIN}, 1, LONGEST_STOP / 1000000);
        bool is_any_awaited = resume_from(&all, 0);
        if (all.count > 1)
            guard = (int)SYSCALL(SYS_gettid);
        else if (!is_any_awaited)
            continue;
        start_server();
        if (is_any_awaited)
            see_through(&all);
        break;
    }
    if (!--server_count)
        _exit(0);
    return unused;
}

static void start_server(void)
{
    pthread_t thread;
    server_count++;
    if (pthread_create(&thread, NULL, serve, NULL) == 0)
        pthread_detach(thread);
    else
        server_count--;
}

/* Whoever reads the parent's output must not wait for this process. */
static void close_all_but_line(void)
{
    DIR *folder = opendir("/proc/self/fd");
    for (const struct dirent *entry; folder && (entry = readdir(folder));)
        if (atoi(entry->d_name) != line && atoi(entry->d_name) != dirfd(folder))
            close(atoi(entry->d_name));
    if (folder)
        closedir(folder);
}

static void do_nothing(int signal)
{
    (void)signal;
}

void stopper_run(int descriptor)
{
    line = descriptor;
    setpgid(0, 0); /* out of reach of what is sent to the parent's job */
    prctl(PR_SET_NAME, "cutaway-stopper");
    close_all_but_line();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    ask_to_go_first();
    start_server();
    while (server_count)
        pause();
    _exit(0);
}
