#include "agent/agent.h"

#include "agent/capture/modules.h"
#include "agent/capture/python.h"
#include "agent/capture/python_search.h"
#include "agent/capture/thread.h"
#include "agent/capture/thread_facts.h"
#include "agent/door.h"
#include "agent/environment.h"
#include "agent/limits.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "agent/real.h"
#include "agent/rebind.h"
#include "agent/signal_stack.h"
#include "agent/signals.h"
#include "base/sanitizers.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

THREAD_LOCAL bool agent_has_left_thread;
static pthread_key_t thread_key;
static bool has_thread_key;

static void leave_thread(void *thread)
{
    if (thread != this_thread || !is_recording())
        return;
    agent_has_left_thread = true;
    methods_end_thread();
    signal_stack_end_thread();
    thread_end();
}

bool agent_watch_thread_ends(void)
{
    if (has_thread_key)
        return true;
    has_thread_key = REAL(pthread_key_create)(&thread_key, leave_thread) == 0;
    if (has_thread_key && this_thread)
        REAL(pthread_setspecific)(thread_key, this_thread);
    return has_thread_key;
}

void agent_note_thread(struct thread *thread)
{
    thread_begin(thread);
    if (has_thread_key)
        REAL(pthread_setspecific)(thread_key, thread);
    methods_begin_thread();
}

void agent_enter_thread(struct thread *thread)
{
    agent_note_thread(thread);
    if (signals_begin_thread())
        methods_release_signal();
}

struct thread *agent_as_main_thread(struct thread *thread)
{
    /* The kernel maps nothing else this close below the main stack. */
    enum { MAIN_STACK_REACH = 64 << 20 };
    thread->stack_top = (uintptr_t)__libc_stack_end;
    thread->stack_size = MAIN_STACK_REACH;
    thread->blocks_agent_signal = false;
    return thread;
}

void agent_begin_process(uint32_t exec_id, char *const *arguments)
{
    process_begin(exec_id, arguments);
    own_address_space.tag = process_id() % KERNEL_TAG;
}

void agent_start_forked(void)
{
    if (!process || process->id)
        return;
    methods_forget_thread();
    /* A recorder that has attached comes to each child itself. */
    if (process_terms)
        threads_forget_others();
    if (process_is_confined || process_terms || spool_is_closed())
        return;
    int saved_errno = errno;
    threads_forget_others();
    thread_pauses = 0;
    agent_begin_process(0, NULL);
    methods_begin_process();
    if (this_thread) {
        this_thread->blocks_agent_signal = signals_blocked_for_program();
        agent_enter_thread(this_thread);
    }
    errno = saved_errno;
}

void agent_end(void)
{
    if (!is_recording() || !process_owns_memory() || spool_is_closed())
        return;
    methods_end_process();
    threads_record_clocks(CLOCK_LAST);
    process_end();
}

bool agent_prepare(void)
{
    if (sanitizer_is_present())
        rebind_own_calls();
    limits_obey();
    if (!lanes_create() || (real_provider("pthread_key_create") && !agent_watch_thread_ends()) ||
        !(process = allocate_pages_wiped_on_fork(sizeof *process)))
        return false;
    find_clock();
    ticks_choose(settings.may_use_counter);
    methods_gather();
    run_in_forked_children(agent_start_forked);
    at_quick_exit(agent_end);
    signals_install();
    return true;
}

static void join_recording(void)
{
    const struct invitation *invitation = environment_take_invitation();
    if (!invitation)
        return;
    /* Where huge pages are the rule, each scattered touch of a cache would take 2 MB. */
    pages_mark((void *)pages_of_variables().start, pages_of_variables().bytes);
    rebind_hide_lone_hooks();
    if (!spool_map(door_open_spool(invitation->spool_path)) || !agent_prepare())
        return;
    agent_begin_process(invitation->exec_id, (char **)__libc_stack_end + 1);
    python_find();
    methods_begin_process();
    struct thread *thread = thread_reserve();
    if (thread)
        agent_enter_thread(agent_as_main_thread(thread));
}

void agent_start(void)
{
    static bool has_started;
    /* No second thread can exist yet: it would have been made through a hook. A sanitizer calls
     * hooks before the C library has an environment. */
    if (has_started || !environ)
        return;
    has_started = true;
    int saved_errno = errno;
    join_recording();
    errno = saved_errno;
}

void agent_stand_down(void)
{
    if (!is_recording() || !process_owns_memory())
        return;
    threads_record_clocks(CLOCK_PLAIN);
    process_notice(NOTICE_SECCOMP);
    methods_end_thread();
    process->has_stood_down = process_is_confined = true;
    process->epoch = 0;
}
