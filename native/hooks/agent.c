/* The agent's life in a process: how it joins a recording, and how it leaves. */
#include "hooks/agent.h"
#include "base/sanitizers.h"
#include "capture/modules.h"
#include "capture/pause.h"
#include "capture/python.h"
#include "capture/thread.h"
#include "hooks/door.h"
#include "hooks/environment.h"
#include "hooks/limits.h"
#include "hooks/real.h"
#include "hooks/rebind.h"
#include "hooks/signal_stack.h"
#include "hooks/signals.h"
#include "probes/probes.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

bool agent_is_confined;
THREAD_LOCAL bool agent_has_left_thread;
static pthread_key_t thread_key;

static void leave_thread(void *thread)
{
    if (thread != this_thread || !is_recording())
        return;
    agent_has_left_thread = true;
    probes_end_thread();
    signal_stack_end_thread();
    thread_end();
}

void agent_note_thread(struct thread *thread)
{
    thread_begin(thread);
    pthread_setspecific(thread_key, thread);
}

void agent_enter_thread(struct thread *thread)
{
    agent_note_thread(thread);
    if (signals_begin_thread())
        probes_begin_thread();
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

void agent_start_forked(void)
{
    if (!process || process->id)
        return;
    probes_forget_thread();
    if (agent_is_confined || spool_is_closed())
        return;
    int saved_errno = errno;
    threads_forget_others();
    thread_pauses = 0;
    process_begin(0, NULL);
    probes_begin_process();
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
    probes_end_process();
    process_end();
}

bool agent_prepare(const char *spool_path)
{
    if (!spool_map(door_open_spool(spool_path)))
        return false;
    if (sanitizer_is_present())
        rebind_own_calls();
    limits_obey();
    if (!lanes_create() || pthread_key_create(&thread_key, leave_thread) != 0 ||
        !(process = allocate_pages_wiped_on_fork(sizeof *process)))
        return false;
    find_clock();
    pthread_atfork(NULL, NULL, agent_start_forked);
    at_quick_exit(agent_end);
    signals_install();
    return true;
}

static void join_recording(void)
{
    const struct invitation *invitation = environment_take_invitation();
    if (!invitation || !agent_prepare(invitation->spool_path))
        return;
    process_begin(invitation->exec_id, (char **)__libc_stack_end + 1);
    python_find();
    probes_begin_process();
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
    probes_end_thread();
    process->has_stood_down = agent_is_confined = true;
    process->epoch = 0;
}

__attribute__((constructor)) static void on_load(void)
{
    agent_start();
}

__attribute__((destructor)) static void on_exit_call(void)
{
    agent_end();
}

EXPORT void _exit(int status)
{
    agent_end();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

EXPORT int dlclose(void *handle)
{
    bool is_python_aside = is_recording() && python_set_aside();
    int result = REAL(dlclose)(handle);
    if (is_recording())
        modules_forget_unloaded();
    if (is_python_aside)
        python_take_back();
    return result;
}

/* AddressSanitizer otherwise refuses to start behind a preloaded library. */
EXPORT const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
