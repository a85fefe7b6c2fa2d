#include "agent/hooks/late.h"

#include "agent/agent.h"
#include "agent/capture/python.h"
#include "agent/capture/python_search.h"
#include "agent/door.h"
#include "agent/environment.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "agent/signals.h"
#include "base/array.h"

#include <errno.h>
#include <pthread.h>

enum { USUAL_STACK_HALF = 4 << 20 };

static const uintptr_t FARTHER_THAN_ANY_STACK = 1ul << 32;

static const char invitation_cookie;
static struct pages timers;
static size_t timer_count;
static int timers_pid;

static struct thread *entry_for_this_thread(void)
{
    struct thread *thread = this_thread ? this_thread : thread_reserve();
    if (this_thread) {
        thread_renew(thread);
    } else if (thread && (uintptr_t)pthread_self() - (uintptr_t)&thread >= FARTHER_THAN_ANY_STACK) {
        agent_as_main_thread(thread);
    } else if (thread) { /* The C library keeps a thread's descriptor at the top of its stack. */
        thread->stack_top = (uintptr_t)pthread_self();
        thread->stack_size = USUAL_STACK_HALF;
        thread->blocks_agent_signal = false;
    }
    return thread;
}

static bool adopt(bool is_in_handler)
{
    static THREAD_LOCAL bool is_adopting;
    if (agent_has_left_thread || is_adopting || !process_owns_memory())
        return false;
    is_adopting = true;
    int saved_errno = errno;
    methods_hold_signal();
    thread_pauses = 0;
    struct thread *thread = entry_for_this_thread();
    if (thread) {
        thread->was_running = true;
        /* A handler's mask and signal stack are not the thread's own. */
        (is_in_handler ? agent_note_thread : agent_enter_thread)(thread);
        if (is_in_handler)
            methods_release_signal();
    }
    errno = saved_errno;
    is_adopting = false;
    return thread != NULL;
}

static bool adopt_in_hook(void)
{
    return adopt(false);
}

static bool take_invitation(const siginfo_t *info)
{
    if (info->si_code != SI_TIMER || info->si_value.sival_ptr != &invitation_cookie)
        return false;
    if (cutaway_is_recording() && !thread_is_current())
        adopt(true);
    return true;
}

/* A timer on the thread's own clock fires only on its way back to user mode. */
void cutaway_invite_thread(int tid)
{
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID,
                             .sigev_signo = AGENT_SIGNAL,
                             .sigev_value.sival_ptr = (void *)&invitation_cookie};
    event._sigev_un._tid = tid;
    if (timers_pid != process->pid) /* A forked child has none. */
        timer_count = 0;
    timers_pid = process->pid;
    if (!pages_reserve(&timers, (timer_count + 1) * sizeof(int)))
        return;
    int *timer = (int *)timers.start + timer_count;
    if (SYSCALL(SYS_timer_create, thread_clock(tid, CPU_EXACT), &event, timer) != 0)
        return;
    timer_count++;
    SYSCALL(SYS_timer_settime, *timer, 0, (&(struct itimerspec){.it_value = {0, 1000}}));
}

bool cutaway_is_recording(void)
{
    return is_recording() && !spool_is_closed();
}

void late_begin_process(void)
{
    thread_adopter = NULL;
    ticks_choose(settings.may_use_counter);
    process->pauses = 0;
    process->unrecorded_time = process_cpu_time();
    agent_begin_process(FIRST_EXEC_ID, (char **)__libc_stack_end + 1);
    if (!own_python)
        python_find();
}

void late_begin_methods(void)
{
    thread_adopter = adopt_in_hook;
    signals_take_invitation = take_invitation;
    methods_begin_process();
}

void late_withdraw_invitations(void)
{
    while (timer_count && timers_pid == process->pid)
        SYSCALL(SYS_timer_delete, ((int *)timers.start)[--timer_count]);
}

bool cutaway_start(const char *spool_path, const char *children_agent)
{
    process_may_record_again = true;
    if (!process && (!spool_map(door_open_spool(spool_path)) || !agent_prepare()))
        return false;
    spool_read_settings();
    environment_set_invitation(children_agent, spool_path);
    late_begin_process();
    late_begin_methods();
    return thread_is_recorded();
}

void cutaway_enter_python(size_t skipped_frames)
{
    methods_enter_python(skipped_frames);
}

void cutaway_divide(void)
{
    (void)thread_is_recorded(); /* A thread that mostly waits may not have been adopted yet. */
    process->epoch = spool_new_id();
}

void cutaway_stop(void)
{
    methods_hold_signal();
    agent_end();
    spool_close();
    process->epoch = 0;
    methods_leave_python();
    late_withdraw_invitations();
}
