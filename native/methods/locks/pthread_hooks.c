/* Hooks on mutexes, read-write locks, condition variables and joins. Each tries first, and only a
 * thread that has to sleep is timed. */
#include "agent/real.h"
#include "agent/versions.h"
#include "methods/locks/gil.h"
#include "methods/locks/identity.h"

#include <pthread.h>

/* Newer than some C libraries' headers. */
int pthread_mutex_clocklock(pthread_mutex_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockrdlock(pthread_rwlock_t *, clockid_t, const struct timespec *);
int pthread_rwlock_clockwrlock(pthread_rwlock_t *, clockid_t, const struct timespec *);
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);
int pthread_clockjoin_np(pthread_t, void **, clockid_t, const struct timespec *);

/* glibc's, in a mutex's kind. A robust mutex always counts as shared, and has no spare word. */
enum { MUTEX_ROBUST = 16, MUTEX_SHARED = 128 };

static struct channel mutex_channel(pthread_mutex_t *mutex)
{
    if (__builtin_expect(!(mutex->__data.__kind & MUTEX_SHARED), 1))
        return private_channel(mutex);
    return shared_channel(mutex->__data.__kind & MUTEX_ROBUST
                              ? (uintptr_t)mutex
                              : identity_by_stamp(&mutex->__data.__list.__next, true));
}

static bool describe_mutex(pthread_mutex_t *mutex, struct wait *wait)
{
    if (gil_around(mutex)) /* The interpreter guards the GIL's fields with it, for a moment. */
        return false;
    *wait = (struct wait){
        .channel = mutex_channel(mutex), .kind = WAIT_MUTEX, .owner = mutex->__data.__owner};
    wait->resource = mutex->__data.__kind & MUTEX_SHARED
                         ? wait->channel.key
                         : identity_by_stamp(&mutex->__data.__list.__next, false);
    return true;
}

static void note_mutex_taken(pthread_mutex_t *mutex)
{
    struct channel channel = mutex_channel(mutex);
    if (channel_has_waiters(channel))
        channel_record_owner(channel, mutex->__data.__owner);
}

static struct channel rwlock_channel(pthread_rwlock_t *lock)
{
    return lock->__data.__shared ? shared_channel(identity_by_stamp(&lock->__data.__pad2, true))
                                 : private_channel(lock);
}

static bool describe_rwlock(pthread_rwlock_t *lock, struct wait *wait)
{
    *wait =
        (struct wait){.channel = rwlock_channel(lock),
                      .kind = WAIT_RWLOCK,
                      .resource = identity_by_stamp(&lock->__data.__pad2, lock->__data.__shared)};
    wait->owner = channel_owner(wait->channel);
    return true;
}

static void note_rwlock_taken(pthread_rwlock_t *lock)
{
    channel_set_owner(rwlock_channel(lock));
}

#define ACQUIRE(kind, lock, try, block, may_try) \
    if (!channels_are_open || !(may_try)) \
        return block; \
    int error = REAL(try)(lock); \
    if (__builtin_expect(error == EBUSY, 0)) { \
        struct wait wait; \
        if (!waits_are_recorded() || !describe_##kind(lock, &wait)) \
            return block; \
        wait_announce(&wait); \
        if ((error = REAL(try)(lock)) == EBUSY) { \
            describe_native(wait.resource, lock); \
            wait_begin(&wait, THIS_FRAME); \
            error = block; \
        } \
        wait_end(&wait, error); \
    } else if (error && error != EOWNERDEAD) { \
        return block; \
    } \
    if (!error) \
        note_##kind##_taken(lock); \
    return error

#define ACQUIRE_HOOKS(kind, verb, try) \
    EXPORT int pthread_##kind##_##verb(pthread_##kind##_t *lock) \
    { \
        ACQUIRE(kind, lock, try, REAL(pthread_##kind##_##verb)(lock), true); \
    } \
    EXPORT int pthread_##kind##_timed##verb(pthread_##kind##_t *lock, \
                                            const struct timespec *deadline) \
    { \
        ACQUIRE(kind, lock, try, REAL(pthread_##kind##_timed##verb)(lock, deadline), \
                deadline_is_valid(CLOCK_REALTIME, deadline)); \
    } \
    EXPORT int pthread_##kind##_clock##verb(pthread_##kind##_t *lock, clockid_t clock, \
                                            const struct timespec *deadline) \
    { \
        ACQUIRE(kind, lock, try, REAL(pthread_##kind##_clock##verb)(lock, clock, deadline), \
                deadline_is_valid(clock, deadline)); \
    }

ACQUIRE_HOOKS(mutex, lock, pthread_mutex_trylock)
ACQUIRE_HOOKS(rwlock, rdlock, pthread_rwlock_tryrdlock)
ACQUIRE_HOOKS(rwlock, wrlock, pthread_rwlock_trywrlock)

EXPORT int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
    if (!channels_stay_open())
        return REAL(pthread_mutex_unlock)(mutex);
    return RELEASE(mutex_channel(mutex), REAL(pthread_mutex_unlock)(mutex));
}

EXPORT int pthread_rwlock_unlock(pthread_rwlock_t *lock)
{
    if (!channels_stay_open())
        return REAL(pthread_rwlock_unlock)(lock);
    /* Other readers may hold it still, and this thread must not pass for one of them. */
    channel_disown(rwlock_channel(lock));
    return RELEASE(rwlock_channel(lock), REAL(pthread_rwlock_unlock)(lock));
}

static void begin_condition(struct wait *wait, pthread_cond_t *condition, pthread_mutex_t *mutex,
                            const struct frame_link *frame)
{
    *wait = (struct wait){.channel = private_channel(condition),
                          .kind = WAIT_CONDITION,
                          .resource = identity_by_address((uintptr_t)condition)};
    wait_announce(wait);
    describe_native(wait->resource, condition);
    wait_begin(wait, frame);
    /* The C library is about to release the mutex, and no hook sees that. */
    if (channel_has_waiters(mutex_channel(mutex)))
        channel_record_release(mutex_channel(mutex), 0, frame);
}

#define AWAIT(block) \
    if (!waits_are_recorded()) \
        return block; \
    struct wait wait; \
    uintptr_t gil = gil_around(condition); \
    if (gil) \
        gil_before_sleep(gil, condition, THIS_FRAME); \
    else \
        begin_condition(&wait, condition, mutex, THIS_FRAME); \
    int error = block; \
    if (gil) { \
        gil_after_sleep(gil, condition); \
    } else { \
        wait_end(&wait, error); \
        note_mutex_taken(mutex); \
    } \
    return error

EXPORT int pthread_cond_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    AWAIT(REAL(pthread_cond_wait)(condition, mutex));
}

EXPORT int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  const struct timespec *deadline)
{
    AWAIT(REAL(pthread_cond_timedwait)(condition, mutex, deadline));
}

EXPORT int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                                  clockid_t clock, const struct timespec *deadline)
{
    AWAIT(REAL(pthread_cond_clockwait)(condition, mutex, clock, deadline));
}

EXPORT int pthread_cond_signal(pthread_cond_t *condition)
{
    if (!channels_are_open)
        return REAL(pthread_cond_signal)(condition);
    gil_note_signal(condition);
    return RELEASE(private_channel(condition), REAL(pthread_cond_signal)(condition));
}

EXPORT int pthread_cond_broadcast(pthread_cond_t *condition)
{
    if (!channels_are_open)
        return REAL(pthread_cond_broadcast)(condition);
    return RELEASE(private_channel(condition), REAL(pthread_cond_broadcast)(condition));
}

EXPORT int pthread_cond_destroy(pthread_cond_t *condition)
{
    if (channels_are_open)
        identity_forget((uintptr_t)condition);
    return REAL(pthread_cond_destroy)(condition);
}

/* Their condition variable is a pointer to one of today's. */
KEEP_FIRST_VERSION(pthread_cond_broadcast)
KEEP_FIRST_VERSION(pthread_cond_destroy)
KEEP_FIRST_VERSION(pthread_cond_signal)
KEEP_FIRST_VERSION(pthread_cond_timedwait)
KEEP_FIRST_VERSION(pthread_cond_wait)

/* A thread that has already run its destructors leaves no holder, and nothing worth a record. */
#define JOIN(block) \
    if (!waits_are_recorded()) \
        return block; \
    bool may_be_unborn = threads_have_unborn_child(); \
    int tid = threads_find_tid(handle); \
    if (!tid && !may_be_unborn) { \
        wait_hide_from_sampler(true); \
        int result_of_join = block; \
        wait_hide_from_sampler(false); \
        return result_of_join; \
    } \
    struct wait wait = {.channel = private_channel((void *)handle), \
                        .kind = WAIT_JOIN, \
                        .resource = mix(handle + (uint32_t)tid), \
                        .owner = tid}; \
    wait_announce(&wait); \
    wait_begin(&wait, THIS_FRAME); \
    int error = block; \
    wait_end(&wait, error); \
    return error

EXPORT int pthread_join(pthread_t handle, void **result)
{
    JOIN(REAL(pthread_join)(handle, result));
}

EXPORT int pthread_timedjoin_np(pthread_t handle, void **result, const struct timespec *deadline)
{
    JOIN(REAL(pthread_timedjoin_np)(handle, result, deadline));
}

EXPORT int pthread_clockjoin_np(pthread_t handle, void **result, clockid_t clock,
                                const struct timespec *deadline)
{
    JOIN(REAL(pthread_clockjoin_np)(handle, result, clock, deadline));
}
