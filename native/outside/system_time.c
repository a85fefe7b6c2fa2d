#include "outside/system_time.h"

#include "outside/endings.h"
#include "outside/precedence.h"
#include "outside/repairs.h"
#include "outside/rings.h"
#include "outside/samples.h"

/* Fewer missing samples may be chance. */
enum { FEWEST_MISSED_PERIODS = 15, TIME_FOR_EACH_MISSED = 10 };

static bool is_much_missed(void)
{
    uint64_t used = threads_cpu_time(), sampled = samples_taken() * settings.period;
    uint64_t missed = used > sampled ? used - sampled : 0;
    return missed > FEWEST_MISSED_PERIODS * settings.period && missed > used / TIME_FOR_EACH_MISSED;
}

/* Python repeats a call that is interrupted, which other programs may not. */
static bool is_all_python(void)
{
    for (const struct process *process = processes; process; process = process->next)
        if (!process->target.has_python && process->thread_count > process->exited_count)
            return false;
    return true;
}

/* A signal to the stopped main thread would wake that one, and the guard against it has a gap. */
static bool has_thread_at_risk(void)
{
    for (const struct thread *thread = threads; thread; thread = thread->next)
        if (thread->tid != thread->process->pid &&
            is_fragile_call(thread_read_call(thread, NULL).number))
            return true;
    return false;
}

void turn_to_stops_if_much_is_missed(void)
{
    if (request.stops != STOPS_IF_MUCH_IS_MISSED || !is_much_missed() || !is_all_python())
        return;
    if (has_thread_at_risk()) {
        request.stops = STOPS_NEVER;
        return;
    }
    rings_stop_events();
    for (struct thread *thread = threads; thread; thread = thread->next) {
        struct schedule schedule;
        samples_end_thread(thread);
        if (thread_read_schedule(thread, &schedule))
            thread->stops.sampled_clock = schedule.running;
        thread->has_stirred = true; /* It may have begun another since the last news. */
    }
    request.event_count = 0;
    request.stops = STOPS_ALWAYS;
    ask_to_go_first();
}
