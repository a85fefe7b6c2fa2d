#include "probes/probes.h"

#include "capture/process.h"
#include "capture/thread.h"
#include "probes/contention/wait.h"
#include "probes/cpu.h"

void probes_release_signals(void)
{
    if (is_recording() && this_thread && spool->methods & METHOD_CPU)
        cpu_start();
}

void probes_hold_signals(void)
{
    cpu_stop();
}

void probes_begin_process(void)
{
    if (spool->methods & METHOD_CONTENTION)
        contention_begin_process();
}

void probes_end_process(void)
{
}

void probes_begin_thread(void)
{
    probes_release_signals();
}

void probes_end_thread(void)
{
    contention_end_thread();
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
