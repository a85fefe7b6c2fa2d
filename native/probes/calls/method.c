#include "probes/method.h"

#include "probes/calls/calls.h"
#include "probes/probes.h"

static void begin_python(void)
{
    probes_set_own_work(true); /* Calibration allocates, and the program is not to blame. */
    calls_probe_python();
    probes_set_own_work(false);
}

static void enter_python(size_t skipped_frames)
{
    begin_python();
    probes_set_own_work(true);
    calls_enter_open_frames(skipped_frames);
    probes_set_own_work(false);
}

const struct method_probes calls_probes = {.method = METHOD_CALLS,
                                           .begin_process = calls_begin_process,
                                           .begin_python = begin_python,
                                           .enter_python = enter_python,
                                           .leave_python = calls_leave_python,
                                           .end_process = calls_settle_thread,
                                           .end_thread = calls_end_thread,
                                           .discount = calls_discount_other_probe};
