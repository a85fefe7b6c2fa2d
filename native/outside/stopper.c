#include "outside/stopper.h"

#include "outside/repairs.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { AT_SYSTEM_CALL = SIGTRAP | 0x80 }; /* as PTRACE_O_TRACESYSGOOD reports it */

struct tracee {
    int tid;
    bool is_attached, is_awaited;
    bool is_stopped, is_at_call;
    int signal; /* that it was about to take */
    struct transfer transfer;
};

/* The first is the thread that was asked for. */
struct tracees {
    int pid;
    size_t count;
    struct tracee each[1 + MOST_BYSTANDERS];
};

static int line;
static _Atomic int server_count;

static char state_of(int pid, int tid)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", pid, tid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end = read(file, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    close(file);
    return name_end ? name_end[2] : 0;
}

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

/* Waits until one of them stops or ends. */
static void take_event(struct tracees *all)
{
    enum { OWN_TRACEES = __WALL | __WNOTHREAD };
    /* A stop that has been waited for loses its signal if the tracer dies, so this only looks. */
    siginfo_t event = {0};
    bool are_all_gone = waitid(P_ALL, 0, &event, WEXITED | WSTOPPED | WNOWAIT | OWN_TRACEES) != 0;
    bool is_stop = event.si_code == CLD_TRAPPED, is_known = false;
    for (struct tracee *each = all->each; each < all->each + all->count; each++)
        if (are_all_gone || each->tid == event.si_pid) {
            is_known = true;
            each->is_awaited = false;
            each->is_attached = each->is_stopped = is_stop;
            each->is_at_call = event.si_status == AT_SYSTEM_CALL;
            each->signal = event.si_status < NSIG ? event.si_status : 0;
        }
    if (!are_all_gone && !is_stop)
        waitid(P_PID, (id_t)event.si_pid, &event, WEXITED | WNOHANG | OWN_TRACEES);
    else if (is_stop && !is_known) /* An exec has given it the id of its process. */
        ptrace(PTRACE_DETACH, event.si_pid, 0, event.si_status < NSIG ? event.si_status : 0);
}

/* To detach also puts a thread back into a stop of its whole process. */
static void let_go(int pid, struct tracee *tracee)
{
    tracee->is_stopped = false;
    if (transfer_goes_on(&tracee->transfer, pid, tracee->tid, tracee->is_at_call, tracee->signal)) {
        ptrace(PTRACE_SYSCALL, tracee->tid, 0, 0);
        tracee->is_awaited = true;
        return;
    }
    restart_if_interrupted(tracee->tid);
    ptrace(PTRACE_DETACH, tracee->tid, 0, tracee->signal);
    tracee->is_attached = false;
}

/* Returns whether any is yet to stop. */
static bool let_go_from(struct tracees *all, size_t first)
{
    bool is_any_awaited = false;
    for (struct tracee *each = all->each + first; each < all->each + all->count; each++) {
        if (each->is_stopped)
            let_go(all->pid, each);
        is_any_awaited |= each->is_awaited;
    }
    return is_any_awaited;
}

static struct stop make_stop(const struct stop_request *asked, struct tracees *all)
{
    if (state_of(asked->pid, asked->tid) != 'R')
        return (struct stop){.outcome = STOP_NOT_RUNNING};
    struct tracee *chosen = all->each;
    for (all->count = 1; all->count <= asked->bystander_count; all->count++)
        all->each[all->count] = seize(asked->bystanders[all->count - 1]);
    *chosen = seize(asked->tid);
    if (!chosen->is_attached)
        return (struct stop){.outcome = state_of(asked->pid, asked->tid) == 'R' ? STOP_REFUSED
                                                                                : STOP_NOT_RUNNING};
    for (interrupt(chosen); chosen->is_awaited; let_go_from(all, 1))
        take_event(all);
    traced_registers registers;
    if (!chosen->is_stopped || !traced_read(chosen->tid, &registers))
        return (struct stop){.outcome = STOP_NOT_RUNNING};
    struct stop stop = {.outcome = STOP_MADE, .time = now(), .call = traced_call_of(&registers)};
    registers_from_traced(&stop.registers, &registers);
    if (stop.call.number >= 0)
        restart_if_interrupted(chosen->tid);
    return stop;
}

/* One that was woken for a signal which another thread then takes would not stop by itself. */
static void catch_woken_bystanders(struct tracees *all)
{
    for (struct tracee *each = all->each + 1; each < all->each + all->count; each++)
        if (each->is_attached && state_of(all->pid, each->tid) != 'S')
            interrupt(each);
}

static bool has_shared_signal(int tid)
{
    struct __ptrace_peeksiginfo_args first = {.flags = PTRACE_PEEKSIGINFO_SHARED, .nr = 1};
    return ptrace(PTRACE_PEEKSIGINFO, tid, &first, &(siginfo_t){0}) > 0;
}

static void end_stop(struct tracees *all)
{
    if (all->count > 1 && has_shared_signal(all->each->tid))
        catch_woken_bystanders(all);
    let_go_from(all, 0);
    catch_woken_bystanders(all);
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
        struct tracees all = {.pid = asked.pid};
        struct stop stop = make_stop(&asked, &all);
        if (send(line, &stop, sizeof stop, MSG_NOSIGNAL) > 0 && stop.outcome == STOP_MADE)
            poll(&(struct pollfd){line, POLLIN}, 1, LONGEST_STOP / 1000000);
        end_stop(&all);
        if (all.count <= 1 && !all.each->is_awaited)
            continue;
        start_server();
        while (let_go_from(&all, 0))
            take_event(&all);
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

void stopper_run(int descriptor)
{
    line = descriptor;
    setpgid(0, 0); /* out of reach of what is sent to the parent's job */
    prctl(PR_SET_NAME, "cutaway-stopper");
    close_all_but_line();
    start_server();
    while (server_count)
        pause();
    _exit(0);
}
