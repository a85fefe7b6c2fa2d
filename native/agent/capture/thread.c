#include "agent/capture/thread.h"

#include "base/reusable.h"

/* Roomy, because the program's own SA_ONSTACK handlers land here too. There is no guard page: it
 * would add two mappings a thread, and a process may have only so many. */
enum { SIGNAL_STACK_BYTES = 448 << 10 };

THREAD_LOCAL struct thread *this_thread;
bool (*thread_adopter)(void);
struct thread *_Atomic threads;

static struct thread *take_or_allocate(void)
{
    struct thread *thread = REUSABLE_TAKE(threads);
    if (thread)
        return thread;
    char *pages = allocate_pages(SIGNAL_STACK_BYTES + sizeof(struct thread));
    if (!pages)
        return NULL;
    thread = (struct thread *)(pages + SIGNAL_STACK_BYTES);
    thread->signal_stack = (stack_t){.ss_sp = pages, .ss_size = SIGNAL_STACK_BYTES};
    REUSABLE_ADD(threads, thread);
    return thread;
}

void thread_renew(struct thread *thread)
{
    thread->context = thread->id = spool_new_id();
    thread->owner = (struct owner){0};
    thread->footing = (struct footing){0};
    thread->native_trail.count = thread->native_trail.outer_count = 0;
    thread->python_trail.count = 0;
    thread->python_trail.sees_every_allocation = false;
    thread->nesting = (struct nesting){0};
    thread->was_running = false;
    thread->python_state_count = thread->newest_interpreter = 0;
    thread->python_name_digest = thread->kernel_name_digest = 0;
}

struct thread *thread_reserve(void)
{
    struct thread *thread = take_or_allocate();
    if (thread)
        thread_renew(thread);
    return thread;
}

void thread_release(struct thread *thread)
{
    thread->creator = NULL;
    thread->tid = 0;
    thread->is_taken = false;
}

void threads_await_walks(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next)
        for (int nap = 0; thread != this_thread && thread->tid && thread->is_walking && nap < 100;
             nap++)
            SYSCALL(SYS_nanosleep, (&(struct timespec){0, 1000000}));
}

struct thread *threads_find(uintptr_t handle)
{
    struct thread *thread = threads;
    while (thread && !(thread->tid && thread->handle == handle))
        thread = thread->next;
    return thread;
}

int threads_find_tid(uintptr_t handle)
{
    const struct thread *thread = threads_find(handle);
    return thread ? thread->tid : 0;
}

bool threads_have_unborn_child(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next)
        if (thread->creator == this_thread && thread->is_taken && !thread->tid)
            return true;
    return false;
}

void threads_forget_others(void)
{
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (thread == this_thread)
            thread_renew(thread);
        else
            thread_release(thread);
}
