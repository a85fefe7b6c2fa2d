#include "outside/holders.h"

#include "outside/precedence.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { LONGEST_SPIN = 200000 };

static struct holder {
    struct holder *next;
    pthread_t thread;
    int cpu, ring_descriptor;
    void (*drain)(void);
} *holders;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int owner_cpu;
static int ending = -1; /* an eventfd */
static bool has_ended;
static uint64_t drained_at;

void sampler_lock(void)
{
    pthread_mutex_lock(&lock);
    owner_cpu = sched_getcpu();
}

void sampler_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* To sleep on the lock would give the processor back to the sampled thread. */
static void lock_without_yielding(int cpu)
{
    for (uint64_t start = now(); pthread_mutex_trylock(&lock) != 0;)
        if (owner_cpu == cpu || now() - start > LONGEST_SPIN) {
            pthread_mutex_lock(&lock);
            break;
        }
    owner_cpu = cpu;
}

static void *hold(void *argument)
{
    const struct holder *holder = argument;
    prctl(PR_SET_NAME, "cutaway-holder");
    if (!bind_to(holder->cpu))
        return NULL;
    ask_to_go_first();
    struct pollfd sample = {holder->ring_descriptor, POLLIN}, end = {ending, POLLIN};
    struct pollfd awaited[] = {sample, end};
    while (poll(awaited, COUNT_OF(awaited), -1) < 0 ||
           (awaited[0].revents == POLLIN && !awaited[1].revents)) {
        lock_without_yielding(holder->cpu);
        holder->drain();
        drained_at = now();
        sampler_unlock();
    }
    return NULL;
}

void holders_add(int cpu, int ring_descriptor, void (*drain)(void))
{
    if (has_ended || (ending < 0 && (ending = eventfd(0, EFD_CLOEXEC)) < 0))
        return;
    struct holder *holder = malloc(sizeof *holder);
    if (!holder)
        return;
    *holder = (struct holder){
        .next = holders, .cpu = cpu, .ring_descriptor = ring_descriptor, .drain = drain};
    if (pthread_create(&holder->thread, NULL, hold, holder) == 0)
        holders = holder;
    else
        free(holder);
}

bool holders_active_since(uint64_t time)
{
    return drained_at > time;
}

void holders_end(void)
{
    sampler_lock();
    has_ended = true;
    sampler_unlock();
    eventfd_write(ending, 1);
    for (const struct holder *holder = holders; holder; holder = holder->next)
        pthread_join(holder->thread, NULL);
}
