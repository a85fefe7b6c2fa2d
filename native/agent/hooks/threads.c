/* Hooks on the ways to start a thread or to fork. */
#include "agent/agent.h"
#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "agent/capture/python.h"
#include "agent/capture/thread.h"
#include "agent/methods.h"
#include "agent/real.h"
#include "agent/signals.h"

#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Newer than some C libraries' headers. */
enum { THRD_SUCCESS };
int thrd_create(pthread_t *, int (*)(void *), void *);
pid_t _Fork(void);

static void *run_thread(void *reserved)
{
    struct thread *thread = reserved;
    thread->stack_top = (uintptr_t)__builtin_frame_address(0);
    agent_enter_thread(thread);
    return thread->routine(thread->argument);
}

static int run_c11_thread(void *reserved)
{
    return (int)(intptr_t)run_thread(reserved);
}

/* A lower bound: thread-local storage comes out of the same allocation. */
static size_t stack_size_for(const pthread_attr_t *attributes)
{
    pthread_attr_t defaults;
    size_t size = 0;
    pthread_attr_init(&defaults);
    REAL(pthread_attr_getstacksize)(attributes ? attributes : &defaults, &size);
    pthread_attr_destroy(&defaults);
    return size / 2;
}

/* Python starts a thread from Thread.start, where its name is at hand. */
static void name_after_creator(struct thread *thread)
{
    struct lane *lane = own_python && this_thread ? lane_borrow() : NULL;
    if (!lane)
        return;
    lane->python.capacity = 2;
    python_capture(lane, this_thread);
    if (lane->python.count)
        python_name_thread(lane, lane->python.frames[0].address, thread->id,
                           &thread->python_name_digest);
    lane_return(lane);
}

static bool is_in_go(uintptr_t code)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return false;
    const struct module *module = modules_find(lane, code);
    lane_return(lane);
    return module && module->go.start;
}

static struct thread *prepare_thread(const pthread_attr_t *attributes, void *(*routine)(void *),
                                     void *argument)
{
    agent_start();
    struct thread *thread =
        is_recording() && !spool_is_closed() && agent_watch_thread_ends() ? thread_reserve() : NULL;
    if (!thread)
        return NULL;
    thread->creator = this_thread;
    thread->routine = routine;
    thread->argument = argument;
    thread->stack_size = stack_size_for(attributes);
    thread->blocks_agent_signal = signals_blocked_for_program();
    thread->unblocks_unseen = thread->blocks_agent_signal && is_in_go((uintptr_t)routine);
    name_after_creator(thread);
    methods_create_thread(routine);
    return thread;
}

EXPORT int pthread_create(pthread_t *handle, const pthread_attr_t *attributes,
                          void *(*routine)(void *), void *argument)
{
    struct thread *thread = prepare_thread(attributes, routine, argument);
    if (!thread)
        return REAL(pthread_create)(handle, attributes, routine, argument);
    int error = REAL(pthread_create)(handle, attributes, run_thread, thread);
    if (error)
        thread_release(thread);
    return error;
}

EXPORT int thrd_create(pthread_t *handle, int (*routine)(void *), void *argument)
{
    struct thread *thread =
        prepare_thread(NULL, (void *(*)(void *))(void (*)(void))routine, argument);
    if (!thread)
        return REAL(thrd_create)(handle, routine, argument);
    int result = REAL(thrd_create)(handle, run_c11_thread, thread);
    if (result != THRD_SUCCESS)
        thread_release(thread);
    return result;
}

/* Unlike fork, this and clone run no pthread_atfork handlers. */
EXPORT pid_t _Fork(void)
{
    agent_start();
    pid_t pid = REAL(_Fork)();
    if (pid == 0)
        agent_start_forked();
    return pid;
}

struct cloned {
    int (*routine)(void *);
    void *argument;
};

static int run_cloned(void *start)
{
    const struct cloned *cloned = start;
    agent_start_forked();
    int status = cloned->routine(cloned->argument);
    agent_end();
    return status;
}

EXPORT int clone(int (*routine)(void *), void *stack, int flags, void *argument, ...)
{
    agent_start();
    va_list rest;
    va_start(rest, argument);
    void *parent_tid = va_arg(rest, void *), *tls = va_arg(rest, void *),
         *tid = va_arg(rest, void *);
    va_end(rest);
    /* A child that shares memory, or has other thread-local storage, is left alone. */
    if (!routine || flags & (CLONE_VM | CLONE_SETTLS))
        return REAL(clone)(routine, stack, flags, argument, parent_tid, tls, tid);
    return REAL(clone)(run_cloned, stack, flags,
                       &(struct cloned){.routine = routine, .argument = argument}, parent_tid, tls,
                       tid);
}

/* A killed process leaves no word, so its parent tells when it ended. */
static pid_t note_if_ended(pid_t pid, int outcome, int *status)
{
    if (pid > 0 && status)
        *status = outcome;
    if (pid > 0 && WIFSIGNALED(outcome) && is_recording())
        RECORD_FACT(killed, .pid = pid);
    return pid;
}

EXPORT pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage)
{
    int outcome = 0;
    pid = REAL(wait4)(pid, &outcome, options, usage);
    return note_if_ended(pid, outcome, status);
}

EXPORT pid_t waitpid(pid_t pid, int *status, int options)
{
    int outcome = 0;
    pid = REAL(waitpid)(pid, &outcome, options);
    return note_if_ended(pid, outcome, status);
}
