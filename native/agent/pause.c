#include "agent/pause.h"

#include "agent/capture/thread.h"
#include "agent/capture/thread_facts.h"
#include "agent/methods.h"

THREAD_LOCAL uint32_t thread_pauses;

uint64_t paused_ticks(void)
{
    return process->paused_ticks + (process->pauses ? ticks() - process->changed_at : 0);
}

static void announce(enum pause_scope scope, bool is_on)
{
    if (scope == PAUSE_PROCESS && !is_on)
        process->paused_ticks += ticks() - process->changed_at;
    if (scope != PAUSE_THREAD)
        process->changed_at = ticks();
    uint32_t id = scope == PAUSE_THREAD ? this_thread->id : process_id();
    RECORD_FACT(pause, .scope = scope, .owner = id, .is_on = is_on);
    /* With no samples, only the clocks can tell how much CPU time was paused. */
    if (!method_is_on(METHOD_CPU) && scope == PAUSE_THREAD)
        thread_record_own_clock(CLOCK_PLAIN);
    else if (!method_is_on(METHOD_CPU))
        threads_record_clocks(CLOCK_PLAIN);
    process->epoch = spool_new_id();
    if (scope == PAUSE_PROCESS && !is_on)
        methods_end_pause();
}

void cutaway_pause(bool is_of_thread)
{
    if (thread_is_recorded() && (is_of_thread ? thread_pauses++ : process->pauses++) == 0)
        announce(is_of_thread ? PAUSE_THREAD : PAUSE_PROCESS, true);
}

void cutaway_resume(bool is_of_thread)
{
    if (!thread_is_recorded())
        return;
    if (is_of_thread) {
        if (thread_pauses && !--thread_pauses)
            announce(PAUSE_THREAD, false);
        return;
    }
    uint32_t count = process->pauses;
    while (count && !atomic_compare_exchange_weak(&process->pauses, &count, count - 1)) {}
    if (count == 1)
        announce(PAUSE_PROCESS, false);
    else if (!count && spool_resume())
        announce(PAUSE_RECORDING, false);
}

void cutaway_mark(const char *name, size_t size)
{
    if (!thread_is_recorded())
        return;
    RECORD_FACT(mark, .context = this_thread->context, .name = {.bytes = name, .size = size});
    methods_note_mark();
}
