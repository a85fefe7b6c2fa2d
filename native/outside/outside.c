#include "outside/outside.h"

#include "outside/discovery.h"
#include "outside/endings.h"
#include "outside/go_locks.h"
#include "outside/guests.h"
#include "outside/holders.h"
#include "outside/precedence.h"
#include "outside/rings.h"
#include "outside/sampled_waits.h"
#include "outside/states.h"
#include "outside/stopped_samples.h"
#include "outside/stops.h"
#include "outside/system_time.h"
#include "outside/tasks.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>

enum { LONGEST_TICK = 2000000, TICK_BESIDE_HOLDERS = 8000000, CLOCK_INTERVAL = 50000000 };
enum { LONGEST_NAP = 50000000 };
/* Those are for rates down to here. A lower one makes do with fewer wake-ups. */
enum { LONGEST_USUAL_PERIOD = 10000000, MOST_SLOWDOWN = 5 };

static _Atomic bool is_over;
static sem_t doorbell; /* Between guests, a sampler that is only there for them sleeps. */

bool cutaway_begin(const char *spool_path, const struct request *asked)
{
    request = *asked;
    sem_init(&doorbell, 0, 0);
    find_clock();
    return spool_open(spool_path);
}

void cutaway_follow(int pid)
{
    sampler_lock();
    threads_discover_threads(process_for(pid, 0), 0);
    sampler_unlock();
}

void cutaway_follow_guest(int pid)
{
    sampler_lock();
    threads_discover_threads(process_for(pid, now()), now());
    sampler_unlock();
}

void cutaway_note_counter_times(struct counter_times_record *times)
{
    times->type = RECORD_COUNTER_TIMES;
    sampler_lock();
    spool_write(&writer, times);
    sampler_unlock();
}

void cutaway_admit_guests(const struct request *asked)
{
    sampler_lock();
    request = *asked;
    sampler_unlock();
}

void cutaway_expect_guest(int pid, uint32_t exec_id)
{
    sampler_lock();
    rings_drain(); /* Its earlier execs may be among the news. */
    if (exec_id)
        guests_expect(pid, exec_id);
    else
        guests_take(pid);
    sampler_unlock();
    sem_post(&doorbell);
}

void cutaway_adopt_guest(int pid, uint32_t exec_id)
{
    char name[NAME_ROOM];
    sampler_lock();
    rings_drain();
    if (read_name(pid, pid, name)) {
        guests_expect(pid, exec_id);
        threads_note_spawn(pid, name, now());
        target_read_maps(&find_process(pid)->target);
    }
    sampler_unlock();
    sem_post(&doorbell);
}

/* Uneven, so that polls do not keep step with a program's own timers. */
static uint64_t jittered(uint64_t interval)
{
    return interval / 2 + mix(now()) % interval;
}

/* Many threads that keep waking make polls dear, and those take processors from the program. So
 * beyond a first allowance, polls get a tenth of the time, or come at a quarter of their rate. */
static uint64_t interval_after_poll(uint64_t cpu_time)
{
    enum { REST = 10, MOST_PERIODS = 4, ALLOWANCE = 50000000 };
    static uint64_t rested_at;
    uint64_t time = now(), latest = time + REST * (uint64_t)ALLOWANCE;
    rested_at = (rested_at > time ? rested_at : time) + REST * cpu_time;
    bool is_overdrawn = rested_at > latest;
    rested_at = is_overdrawn ? latest : rested_at;
    return jittered(settings.period * (is_overdrawn ? MOST_PERIODS : 1));
}

/* A hung process may still wake now and then, to find that there is nothing to do. */
static void check_idleness(void)
{
    enum { ALLOWANCE = 2000000, MOST_CPU_TIME = 50000000, TIME_FOR_EACH_OF_CPU = 300 };
    uint64_t cpu_time = threads_cpu_time();
    if (cpu_time > MOST_CPU_TIME ||
        cpu_time > ALLOWANCE + (now() - request.start) / TIME_FOR_EACH_OF_CPU)
        request.watches_idleness = false;
}

/* Beside an agent, most programs have no wait to sample. Polls are few until one has come and gone.
 */
static uint64_t interval_for_unhooked_waits(uint64_t time, uint64_t usual)
{
    enum { ALERTNESS = 1000000000, INTERVAL_WHILE_QUIET = 8000000 };
    bool is_quiet = request.has_agent && time > sampled_waits_last_end() + ALERTNESS;
    return is_quiet && settings.period < INTERVAL_WHILE_QUIET ? jittered(INTERVAL_WHILE_QUIET)
                                                              : usual;
}

/* These return when they are next due. */
static uint64_t poll_waits(uint64_t time)
{
    enum { INTERVAL_WHILE_IDLE = 10000000, INTERVAL_OF_FIRST_LOOKS = 300000 };
    go_locks_poll(); /* First, before the program has reacted to losing this processor. */
    uint64_t before = thread_cpu_time(0, CPU_EXACT);
    if (!states_poll())
        return now() + INTERVAL_OF_FIRST_LOOKS;
    uint64_t interval = interval_after_poll(thread_cpu_time(0, CPU_EXACT) - before);
    if (polls_only_for_futexes())
        return time + interval_for_unhooked_waits(time, interval);
    tasks_poll();
    return time + (request.watches_idleness ? jittered(INTERVAL_WHILE_IDLE) : interval);
}

static uint64_t sample_by_stops(uint64_t due)
{
    /* Less uneven than polls, so that nearly every sample stands for one period. */
    uint64_t quarter = settings.period / 4, interval = 3 * quarter + jittered(quarter);
    stopped_samples_take();
    uint64_t soonest = now() + 2 * quarter;
    return due + interval > soonest ? due + interval : soonest;
}

static uint64_t earlier(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

void cutaway_run(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "cutaway-sampler");
    const uint64_t slowdown =
        1 + earlier((settings.period - 1) / LONGEST_USUAL_PERIOD, MOST_SLOWDOWN - 1);
    uint64_t next_poll = 0, next_stops = 0, next_clocks = 0;
    while (!is_over && !spool_is_closed()) {
        sampler_lock();
        rings_drain();
        /* Without rings to drain, there is nothing to do between polls. */
        const uint64_t tick = LONGEST_TICK * slowdown * (request.event_count ? 1 : slowdown);
        uint64_t time = now(), wake = time + (slowdown > 1 ? tick : tick / 2);
        /* Each time this thread's processor falls idle, it takes over a thread that is held. */
        if (holders_active_since(time - tick))
            wake = time + TICK_BESIDE_HOLDERS * slowdown;
        if (settings.methods & (METHOD_WALL | METHOD_CONTENTION) || request.watches_idleness) {
            next_poll = time >= next_poll ? poll_waits(time) : next_poll;
            wake = earlier(
                next_poll,
                time + (polls_only_for_futexes() && !request.event_count ? LONGEST_NAP : tick));
        }
        if (request.stops == STOPS_ALWAYS) {
            if (!next_stops) /* A thread is stopped while it waits for this one. */
                ask_to_go_first();
            next_stops = time >= next_stops ? sample_by_stops(next_stops) : next_stops;
            wake = earlier(next_stops, settings.methods & METHOD_WALL ? wake : time + tick);
        }
        if (!request.event_count || request.is_for_guests)
            discover();
        if (time >= next_clocks) {
            threads_record_clocks();
            check_idleness();
            turn_to_stops_if_much_is_missed();
            next_clocks = time + CLOCK_INTERVAL * slowdown;
        }
        bool is_idle = request.is_for_guests && !processes && !guests_are_expected();
        sampler_unlock();
        if (is_idle)
            sem_wait(&doorbell);
        time = now();
        nanosleep(&(struct timespec){0, wake > time ? (long)(wake - time) : 0}, NULL);
    }
    stops_end();
    holders_end();
    rings_finish();
    threads_end_all();
    check_idleness();
}

bool cutaway_saw_only_waits(void)
{
    return request.watches_idleness;
}

void cutaway_end(void)
{
    is_over = true;
    sem_post(&doorbell);
}
