#include "methods/locks/task_locks.h"

#include "agent/capture/stack.h"
#include "agent/capture/taps.h"
#include "agent/watch.h"
#include "methods/locks/identity.h"
#include "methods/locks/wait.h"

enum { ACQUIRER_REACH = 3, FRAMES_SEARCHED = 12 };

/* gevent's semaphores are compiled, so no frame tells which one a greenlet is acquiring. */
static THREAD_LOCAL uintptr_t acquired_by_greenlet;
/* A release is a plain function, which only the watch sees. It stays open while any task waits. */
static _Atomic int waiting_tasks;
static bool is_watching;

TAP(free_lock)
{
    identity_forget((uintptr_t)self);
    return TAP_PASS_ON(free_lock);
}

static uint64_t identity_of(uintptr_t lock)
{
    void **slot = &PYTHON_FIELD(void *, python_type_of((void *)lock), type_free);
    if (*slot == (void *)PY(PyObject_GC_Del))
        tap_pointer(&free_lock, slot);
    return identity_by_address(lock);
}

/* trio and anyio also suspend in `acquire` when the lock is free, to let others run. */
static uintptr_t lock_awaited(const struct suspension *suspension)
{
    const struct python_stack *stack = suspension->frames;
    for (size_t i = 0; i < stack->count && i <= ACQUIRER_REACH; i++)
        if (stack->frames[i].role == CODE_ACQUIRES)
            return (i ? stack->frames[i - 1].role == CODE_PARKS : suspension->future != 0)
                       ? python_local(tap_reader(), stack->frames[i].address, 0)
                       : 0;
    return 0;
}

/* Returns the waiter's stack. */
static uint64_t describe(uintptr_t lock, uint64_t resource, const struct suspension *suspension)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return 0;
    uint64_t stack;
    if (suspension->frames) {
        lane->python = *suspension->frames;
        stack =
            stack_write(&lane->writer, &lane->native, &lane->python, EVERY_FRAME,
                        (struct footing){.base = this_thread->footing.base}, lane->scratch->merged);
    } else {
        stack = capture_here(this_thread, THIS_FRAME);
        lane->python.capacity = FRAMES_SEARCHED;
        python_capture(lane, this_thread);
    }
    describe_python(lane, resource, lock);
    lane_return(lane);
    return stack;
}

static bool is_semaphore(uintptr_t lock)
{
    return python_type_is_named(tap_reader(), lock, "Semaphore") ||
           python_type_is_named(tap_reader(), lock, "Limiter");
}

void task_locks_suspend(struct task *task, const struct suspension *suspension)
{
    uintptr_t lock = suspension->frames ? lock_awaited(suspension) : acquired_by_greenlet;
    acquired_by_greenlet = 0;
    if (!lock || !waits_are_recorded())
        return;
    struct wait wait = {.channel = private_channel((void *)lock),
                        .kind = is_semaphore(lock) ? WAIT_TASK_SEMAPHORE : WAIT_TASK_LOCK,
                        .resource = identity_of(lock),
                        .task = task_key(task)};
    wait_announce(&wait);
    wait_record_beginning(&wait, describe(lock, wait.resource, suspension));
    task->locks = (struct locks_notes){.lock = lock,
                                       .began_at = wait.start,
                                       .process = process_id(),
                                       .is_of_greenlet = !suspension->frames};
    waiting_tasks += suspension->frames != NULL;
}

static void end_wait(struct task *task, int error)
{
    const struct locks_notes notes = task->locks;
    task->locks.lock = 0;
    waiting_tasks -= !notes.is_of_greenlet;
    if (notes.process == process_id())
        wait_record_end(&(struct wait){.channel = private_channel((void *)notes.lock),
                                       .kind = WAIT_TASK_LOCK,
                                       .task = task_key(task),
                                       .start = notes.began_at},
                        error);
}

void task_locks_resume(struct task *task, bool is_cancelled)
{
    acquired_by_greenlet = task->locks.is_of_greenlet ? task->locks.lock : 0;
    if (task->locks.lock)
        end_wait(task, is_cancelled ? EINTR : 0);
}

void task_locks_forget(struct task *task)
{
    if (task->locks.lock)
        end_wait(task, EINTR);
}

void task_locks_mind_watch(void)
{
    bool is_wanted = waiting_tasks > 0;
    if (is_watching == is_wanted)
        return;
    is_watching = is_wanted;
    if (is_wanted)
        watch_open();
    else
        watch_close();
}

static void note_release(uintptr_t lock, const struct frame_link *frame)
{
    if (channels_are_open && channel_has_waiters(private_channel((void *)lock)))
        channel_record_release(private_channel((void *)lock), 0, frame);
}

enum interest task_locks_start_function(const struct function_start *start)
{
    if (start->code.role != CODE_RELEASES)
        return INTEREST_NEVER;
    note_release(python_local(tap_reader(), start->frame, 0), THIS_FRAME);
    return INTEREST_NOW_AND_THEN;
}

#define ACQUIRE_TAP(name) \
    TAP(name) \
    { \
        acquired_by_greenlet = (uintptr_t)self; \
        void *result = TAP_PASS_ON(name); \
        acquired_by_greenlet = 0; \
        return result; \
    }

#define RELEASE_TAP(name) \
    TAP(name) \
    { \
        note_release((uintptr_t)self, THIS_FRAME); \
        return TAP_PASS_ON(name); \
    }

ACQUIRE_TAP(acquire)
ACQUIRE_TAP(enter)
RELEASE_TAP(release)
RELEASE_TAP(release_bounded)
RELEASE_TAP(leave)

void task_locks_import_module(const char *name)
{
    if (strcmp(name, "gevent.lock") != 0)
        return;
    void *plain = python_global("gevent._semaphore", "Semaphore");
    tap_attribute(&acquire, plain, "acquire");
    tap_attribute(&enter, plain, "__enter__");
    tap_attribute(&release, plain, "release");
    tap_attribute(&leave, plain, "__exit__");
    tap_attribute(&release_bounded, python_global("gevent._semaphore", "BoundedSemaphore"),
                  "release");
}
