#include "outside/system_time.h"

#include "outside/endings.h"
#include "outside/precedence.h"
#include "outside/repairs.h"
#include "outside/rings.h"
#include "outside/samples.h"

#include <stdio.h>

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
    for (struct thread *thread = threads; thread; thread = thread->next) {
        char text[32];
        long call;
        if (thread->tid != thread->process->pid &&
            thread_read(thread, "syscall", NULL, text, sizeof text) &&
            sscanf(text, "%ld", &call) == 1 && is_fragile_call(call))
            return true;
    }
    return false;
}

void turn_to_stops_if_much_is_missed(void)
{
    if (!request.may_turn_to_stops || request.uses_stops || !is_much_missed() || !is_all_python())
        return;
    if (has_thread_at_risk()) {
        request.may_turn_to_stops = false;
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
    request.uses_stops = true;
    ask_to_go_first();
}
