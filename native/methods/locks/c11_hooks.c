/* In glibc, C11's objects are pthread's. These hooks are not exported, since libraries have
 * functions of their own by the same names, for objects of other layouts. */
#include "methods/locks/c11_hooks.h"

#include "agent/real.h"
#include "agent/rebind.h"
#include "methods/locks/identity.h"
#include "methods/locks/wait.h"

#include <pthread.h>

/* glibc's, from before it had <threads.h>. */
enum { THRD_SUCCESS, THRD_BUSY, THRD_ERROR, THRD_NOMEM, THRD_TIMEDOUT };
enum { ONCE_IS_RUNNING = 1, ONCE_IS_DONE = 2 };

static int as_c11_result(int error)
{
    switch (error) {
    case 0: return THRD_SUCCESS;
    case EBUSY: return THRD_BUSY;
    case ENOMEM: return THRD_NOMEM;
    case ETIMEDOUT: return THRD_TIMEDOUT;
    default: return THRD_ERROR;
    }
}

static int hook_mtx_lock(pthread_mutex_t *mutex)
{
    return as_c11_result(pthread_mutex_lock(mutex));
}

static int hook_mtx_timedlock(pthread_mutex_t *mutex, const struct timespec *deadline)
{
    return as_c11_result(pthread_mutex_timedlock(mutex, deadline));
}

static int hook_mtx_unlock(pthread_mutex_t *mutex)
{
    return as_c11_result(pthread_mutex_unlock(mutex));
}

static int hook_cnd_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    return as_c11_result(pthread_cond_wait(condition, mutex));
}

static int hook_cnd_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                              const struct timespec *deadline)
{
    return as_c11_result(pthread_cond_timedwait(condition, mutex, deadline));
}

static int hook_cnd_signal(pthread_cond_t *condition)
{
    return as_c11_result(pthread_cond_signal(condition));
}

static int hook_cnd_broadcast(pthread_cond_t *condition)
{
    return as_c11_result(pthread_cond_broadcast(condition));
}

static void hook_cnd_destroy(pthread_cond_t *condition)
{
    pthread_cond_destroy(condition);
}

static int hook_thrd_join(pthread_t handle, int *result)
{
    void *returned;
    int error = pthread_join(handle, &returned);
    if (!error && result)
        *result = (int)(intptr_t)returned;
    return as_c11_result(error);
}

static THREAD_LOCAL struct first_call {
    void (*routine)(void);
    struct channel channel;
    uint64_t awaited_until;
} *next_first_call;

/* Afterwards would be too late to look for waiters: a woken one may preempt this thread. */
static void run_and_look_for_waiters(void)
{
    struct first_call *call = next_first_call;
    call->routine();
    call->awaited_until = channel_has_waiters(call->channel) ? now() : 0;
}

/* If two threads find it untouched at once, the wait of the one that loses is sampled. */
static int hook_pthread_once(pthread_once_t *once, void (*routine)(void))
{
    int state = __atomic_load_n(once, __ATOMIC_RELAXED);
    if (state & ONCE_IS_DONE || !waits_are_recorded())
        return REAL(pthread_once)(once, routine);
    struct wait wait = {.channel = private_channel(once), .kind = WAIT_ONCE};
    if (!(state & ONCE_IS_RUNNING)) {
        struct first_call call = {.routine = routine, .channel = wait.channel};
        __typeof__(pthread_once) *real = REAL(pthread_once); /* The look-up may come back here. */
        next_first_call = &call;
        int error = real(once, run_and_look_for_waiters);
        next_first_call = NULL;
        if (call.awaited_until)
            channel_record_release(call.channel, call.awaited_until, THIS_FRAME);
        return error;
    }
    wait.resource = identity_by_address((uintptr_t)once);
    wait_announce(&wait);
    describe_native(wait.resource, once);
    wait_begin(&wait, THIS_FRAME);
    int error = REAL(pthread_once)(once, routine);
    wait_end(&wait, error);
    return error;
}

static void hook_call_once(pthread_once_t *once, void (*routine)(void))
{
    hook_pthread_once(once, routine);
}

bool c11_choose_hooks(void)
{
    const struct link_map *library = real_provider("pthread_getattr_np");
    bool is_any_chosen = false;
#define CHOOSE(name) is_any_chosen |= rebind_choose(library, #name, (uintptr_t)hook_##name)
    CHOOSE(pthread_once);
    CHOOSE(call_once);
    CHOOSE(mtx_lock);
    CHOOSE(mtx_timedlock);
    CHOOSE(mtx_unlock);
    CHOOSE(cnd_wait);
    CHOOSE(cnd_timedwait);
    CHOOSE(cnd_signal);
    CHOOSE(cnd_broadcast);
    CHOOSE(cnd_destroy);
    CHOOSE(thrd_join);
    return is_any_chosen;
}
