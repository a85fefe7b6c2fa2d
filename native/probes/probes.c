#include "probes/probes.h"

#include "capture/process.h"
#include "capture/python_api.h"
#include "capture/thread.h"
#include "probes/calls/calls.h"
#include "probes/contention/wait.h"
#include "probes/cpu.h"
#include "probes/memory/heap.h"

void probes_release_signals(void)
{
    if (is_recording() && this_thread && spool->methods & METHOD_CPU)
        cpu_start();
}

void probes_hold_signals(void)
{
    cpu_stop();
}

static void probe_python(void)
{
    if (!is_recording())
        return;
    if (spool->methods & METHOD_MEMORY)
        heap_probe_python();
    heap_thread.is_inside = true; /* Calibration allocates, and the program is not to blame. */
    if (spool->methods & METHOD_CALLS)
        calls_probe_python();
    heap_thread.is_inside = false;
}

void probes_begin_process(void)
{
    if (spool->methods & METHOD_CALLS)
        calls_begin_process();
    if (spool->methods & METHOD_CONTENTION)
        contention_begin_process();
    if (spool->methods & METHOD_MEMORY)
        heap_begin_process();
    if (spool->methods & (METHOD_CALLS | METHOD_MEMORY) && !thread_adopter)
        python_when_ready(probe_python);
}

void probes_enter_python(size_t skipped_frames)
{
    if (!own_python || !(spool->methods & METHOD_CALLS))
        return;
    heap_thread.is_inside = true;
    calls_probe_python();
    calls_enter_open_frames(skipped_frames);
    heap_thread.is_inside = false;
}

void probes_leave_python(void)
{
    if (own_python && spool->methods & METHOD_CALLS)
        calls_leave_python();
}

void probes_end_process(void)
{
    calls_settle_thread();
    heap_end_process();
}

void probes_continue_process(void)
{
    heap_continue_process();
}

void probes_discount(uint64_t start)
{
    calls_discount_other_probe(start);
}

void probes_begin_thread(void)
{
    probes_release_signals();
}

void probes_end_thread(void)
{
    contention_end_thread();
    calls_end_thread();
    heap_end_thread();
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
