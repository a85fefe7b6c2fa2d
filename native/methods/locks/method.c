#include "agent/method.h"
#include "agent/futexes.h"
#include "agent/real.h"
#include "agent/rebind.h"
#include "base/sanitizers.h"
#include "methods/locks/c11_hooks.h"
#include "methods/locks/futex_hook.h"
#include "methods/locks/openmp_hooks.h"
#include "methods/locks/python_locks.h"
#include "methods/locks/semaphore_hooks.h"
#include "methods/locks/task_locks.h"

#include <pthread.h>

static void load_python(void)
{
    if (channel_slots)
        python_locks_install();
}

static void hook_unexported(void)
{
    bool has_c11 = c11_choose_hooks(), has_openmp = openmp_choose_hooks();
    if (has_c11 || has_openmp)
        cutaway_bind_hooks();
}

static void begin_process(void)
{
    if (sanitizer_watches_locks()) {
        process_notice(NOTICE_SANITIZED_LOCKS);
        return;
    }
    wait_forget_open();
    /* Not in a forked child, where the loader's lock may be held for good. */
    if (!channel_slots || process_joined_late())
        hook_unexported();
    if (!channel_slots)
        channel_slots = allocate_pages_wiped_on_fork(sizeof *channel_slots << CHANNEL_SLOT_BITS);
    semaphores_learn_layout();
    /* Before glibc 2.34, a program without libpthread has locks that do nothing. */
    channels_are_open = channel_slots && real_provider("pthread_mutex_trylock");
    futex_taker = futex_hook;
    load_python();
}

static void create_thread(void *(*routine)(void *))
{
    if (channel_slots && !channels_are_open) {
        semaphores_learn_layout();
        channels_are_open = true;
    }
    openmp_note_new_thread(routine);
}

static void end_thread(void)
{
    if (!channel_slots)
        return;
    wait_interrupt_open();
    RELEASE(private_channel((void *)pthread_self()), 0);
}

static void forget_recording(void)
{
    channels_are_open = false;
    if (channel_slots) /* Who holds a lock will change unseen. */
        SYSCALL(SYS_madvise, channel_slots, sizeof *channel_slots << CHANNEL_SLOT_BITS,
                MADV_DONTNEED);
}

static const struct method LOCKS = {.flag = METHOD_CONTENTION,
                                    .begin_process = begin_process,
                                    .load_python = load_python,
                                    .create_thread = create_thread,
                                    .import_module = task_locks_import_module,
                                    .start_function = task_locks_start_function,
                                    .suspend_task = task_locks_suspend,
                                    .resume_task = task_locks_resume,
                                    .end_step = task_locks_mind_watch,
                                    .end_task = task_locks_forget,
                                    .end_thread = end_thread,
                                    .forget_recording = forget_recording};
REGISTER_METHOD(LOCKS);
