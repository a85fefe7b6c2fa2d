#include "probes/probes.h"

#include "capture/process.h"
#include "capture/python_api.h"
#include "capture/thread.h"
#include "probes/cpu.h"
#include "probes/method.h"

/* Memory goes first, so that calls are calibrated with the allocators as they will be. */
static const struct method_probes *const METHODS[] = {&memory_probes, &contention_probes,
                                                      &calls_probes};

#define TELL_EACH(callback, ...) \
    for (size_t i = 0; i < COUNT_OF(METHODS); i++) \
        if (METHODS[i] && METHODS[i]->callback && settings.methods & METHODS[i]->method) \
    METHODS[i]->callback(__VA_ARGS__)

void probes_release_signals(void)
{
    if (is_recording() && this_thread && settings.methods & METHOD_CPU)
        cpu_start();
}

void probes_hold_signals(void)
{
    cpu_stop();
}

static void probe_python(void)
{
    if (is_recording())
        TELL_EACH(begin_python);
}

static void await_python(void)
{
    if (settings.methods & (METHOD_CALLS | METHOD_MEMORY) && !process_may_record_again)
        python_when_ready(probe_python);
}

void probes_begin_process(void)
{
    TELL_EACH(begin_process);
    await_python();
}

void probes_load_python(void)
{
    TELL_EACH(load_python);
    await_python();
}

void probes_enter_python(size_t skipped_frames)
{
    if (own_python)
        TELL_EACH(enter_python, skipped_frames);
}

void probes_leave_python(void)
{
    if (own_python)
        TELL_EACH(leave_python);
}

void probes_end_process(void)
{
    TELL_EACH(end_process);
}

void probes_continue_process(void)
{
    TELL_EACH(continue_process);
}

void probes_set_own_work(bool is_own)
{
    TELL_EACH(set_own_work, is_own);
}

void probes_discount(uint64_t start)
{
    TELL_EACH(discount, start);
}

void probes_begin_thread(void)
{
    probes_release_signals();
}

void probes_end_thread(void)
{
    for (size_t i = 0; i < COUNT_OF(METHODS); i++) /* An earlier recording may have left state. */
        if (METHODS[i])
            METHODS[i]->end_thread();
    cpu_stop();
}

void probes_forget_thread(void)
{
    cpu_forget();
}

bool probes_take_signal(const siginfo_t *info, const ucontext_t *context)
{
    return cpu_take_signal(info, context);
}
