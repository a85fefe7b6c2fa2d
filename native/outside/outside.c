#include "outside/outside.h"

#include "outside/endings.h"
#include "outside/holders.h"
#include "outside/rings.h"
#include "outside/states.h"
#include "outside/tasks.h"

#include <signal.h>
#include <sys/prctl.h>

enum { LONGEST_TICK = 2000000, TICK_BESIDE_HOLDERS = 8000000, CLOCK_INTERVAL = 50000000 };

static _Atomic bool is_over;

bool cutaway_begin(const char *spool_path, const struct request *asked)
{
    request = *asked;
    find_clock();
    return spool_open(spool_path);
}

void cutaway_follow(int pid)
{
    threads_discover_threads(process_for(pid, 0));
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

void cutaway_run(void)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    prctl(PR_SET_NAME, "cutaway-sampler");
    uint64_t next_poll = 0, next_clocks = 0;
    while (!is_over && !spool_is_closed()) {
        sampler_lock();
        rings_drain();
        uint64_t time = now(), nap = LONGEST_TICK / 2;
        /* Each time this thread's processor falls idle, it takes over a thread that is held. */
        if (holders_active_since(time - LONGEST_TICK))
            nap = TICK_BESIDE_HOLDERS;
        if (settings.methods & METHOD_WALL) {
            if (time >= next_poll) {
                uint64_t before = thread_cpu_time(0, CPU_EXACT);
                states_poll();
                next_poll = time + interval_after_poll(thread_cpu_time(0, CPU_EXACT) - before);
                tasks_poll();
            }
            time = now();
            nap = next_poll <= time                 ? 0
                  : next_poll - time < LONGEST_TICK ? next_poll - time
                                                    : LONGEST_TICK;
        }
        if (time >= next_clocks) {
            threads_record_clocks();
            next_clocks = time + CLOCK_INTERVAL;
        }
        sampler_unlock();
        nanosleep(&(struct timespec){0, (long)nap}, NULL);
    }
    holders_end();
    rings_finish();
    threads_end_all();
}

void cutaway_end(void)
{
    is_over = true;
}
