/* Hooks on POSIX semaphores, which all of Python's locks sleep on too. */
#include "methods/locks/semaphore_hooks.h"

#include "agent/capture/python.h"
#include "agent/real.h"
#include "methods/locks/identity.h"
#include "methods/locks/python_locks.h"

#include <pthread.h>
#include <semaphore.h>

int sem_clockwait(sem_t *, clockid_t, const struct timespec *);

/* glibc uses the first half of a sem_t. */
struct semaphore {
    int words[4];
    uint64_t stamp, use;
};
_Static_assert(sizeof(struct semaphore) == sizeof(sem_t), "the spare words are in the semaphore");

/* From 3.13, a thread parks on a semaphore of its own. The word before names what it waits for. */
enum use { USE_PARKING = 0x6b726170, USE_INTERPRETER, USE_SIGNAL };

static THREAD_LOCAL uint64_t interrupted_resource;

/* Which word tells a shared semaphore, and by what value. Both changed in glibc 2.21, and some
 * distributions have changed them in older versions. */
static size_t sharing_word;
static int sharing_value;

void semaphores_learn_layout(void)
{
    union {
        sem_t real;
        struct semaphore own;
    } shared = {0}, private = {0};
    int saved_errno = errno;
    REAL(sem_init)(&shared.real, true, 0);
    REAL(sem_init)(&private.real, false, 0);
    errno = saved_errno;
    for (size_t word = 0; word < COUNT_OF(shared.own.words); word++)
        if (shared.own.words[word] != private.own.words[word]) {
            sharing_word = word;
            sharing_value = shared.own.words[word];
        }
}

static bool is_between_processes(const struct semaphore *semaphore)
{
    return semaphore->words[sharing_word] == sharing_value;
}

EXPORT int sem_init(sem_t *semaphore, int is_shared, unsigned value)
{
    int result = REAL(sem_init)(semaphore, is_shared, value);
    if (result != 0 || !channels_are_open)
        return result;
    struct semaphore *own = (struct semaphore *)semaphore;
    own->stamp = own->use = 0;
    if (python_has_code_at(__builtin_return_address(0)) && !is_shared) {
        bool is_on_stack = (uintptr_t)semaphore - (uintptr_t)&result < SMALLEST_PAGE;
        own->use = is_on_stack && own_python->minor >= 13 ? USE_PARKING : USE_INTERPRETER;
    } else if (value == 0) {
        own->use = USE_SIGNAL;
    }
    return 0;
}

static struct channel channel_of(sem_t *semaphore)
{
    struct semaphore *own = (struct semaphore *)semaphore;
    if (is_between_processes(own))
        return shared_channel(identity_by_stamp(&own->stamp, true));
    return private_channel(own->use == USE_PARKING ? ((void **)semaphore)[-1] : semaphore);
}

static void describe(sem_t *semaphore, struct wait *wait)
{
    struct semaphore *own = (struct semaphore *)semaphore;
    wait->kind =
        own->use == USE_PARKING || own->use == USE_INTERPRETER ? WAIT_INTERPRETER : WAIT_SEMAPHORE;
    wait->resource = own->use == USE_PARKING
                         ? channel_id(wait->channel)
                         : identity_by_stamp(&own->stamp, is_between_processes(own));
    wait->owner = own->use == USE_PARKING ? 0 : channel_owner(wait->channel);
    wait->continues = wait->resource == interrupted_resource;
    python_locks_describe(wait);
    if (wait->kind == WAIT_SEMAPHORE)
        describe_native(wait->resource, semaphore);
    if (wait->kind == WAIT_SEMAPHORE && own->use == USE_SIGNAL)
        wait->kind = WAIT_EMPTY_SEMAPHORE;
}

EXPORT int sem_trywait(sem_t *semaphore)
{
    int result = REAL(sem_trywait)(semaphore);
    if (result == 0 && channels_are_open)
        channel_set_owner(channel_of(semaphore));
    return result;
}

/* Returns whether the semaphore was taken. If not, the wait has begun. */
static bool take_or_begin(sem_t *semaphore, struct wait *wait, const struct frame_link *frame)
{
    REAL(pthread_testcancel)();
    int saved_errno = errno;
    bool is_taken = sem_trywait(semaphore) == 0;
    if (!is_taken) {
        python_locks_end_spin();
        *wait = (struct wait){.channel = channel_of(semaphore)};
        wait_announce(wait);
        if ((is_taken = sem_trywait(semaphore) == 0)) {
            wait_end(wait, 0);
        } else {
            describe(semaphore, wait);
            python_locks_install();
            wait_begin(wait, frame);
        }
    }
    errno = saved_errno;
    return is_taken;
}

static int finish(sem_t *semaphore, struct wait *wait, int result)
{
    wait_end(wait, result ? errno : 0);
    interrupted_resource = result && errno == EINTR ? wait->resource : 0;
    if (result == 0)
        channel_set_owner(channel_of(semaphore));
    return result;
}

#define TAKE(block, may_try) \
    struct wait wait; \
    if (!waits_are_recorded() || !(may_try)) \
        return block; \
    return take_or_begin(semaphore, &wait, THIS_FRAME) ? 0 : finish(semaphore, &wait, block)

EXPORT int sem_wait(sem_t *semaphore)
{
    TAKE(REAL(sem_wait)(semaphore), true);
}

EXPORT int sem_timedwait(sem_t *semaphore, const struct timespec *deadline)
{
    TAKE(REAL(sem_timedwait)(semaphore, deadline), deadline_is_valid(CLOCK_REALTIME, deadline));
}

EXPORT int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
    TAKE(REAL(sem_clockwait)(semaphore, clock, deadline), deadline_is_valid(clock, deadline));
}

EXPORT int sem_post(sem_t *semaphore)
{
    if (!channels_stay_open())
        return REAL(sem_post)(semaphore);
    return RELEASE(channel_of(semaphore), REAL(sem_post)(semaphore));
}

EXPORT int sched_yield(void)
{
    if (waits_are_recorded() && own_python && own_python->is_free_threaded)
        python_locks_begin_spin(THIS_FRAME);
    return REAL(sched_yield)();
}
