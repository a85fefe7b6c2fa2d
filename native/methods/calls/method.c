#include "agent/capture/python.h"
#include "agent/methods.h"
#include "agent/watch.h"
#include "methods/calls/calls.h"
#include "methods/calls/parking.h"
#include "methods/calls/patching/binaries.h"
#include "methods/calls/patching/stubs.h"

static bool has_monitoring(void)
{
    return own_python->minor >= 12;
}

static void begin_process(void)
{
    calls_begin_process(calibration_follow_speed);
#ifdef CAN_PATCH
    patching_begin_process();
#endif
}

static void begin_python(void)
{
    methods_set_own_work(true); /* Calibration allocates, and the program is not to blame. */
    if (!calibrate_python(has_monitoring() ? monitoring_install : evaluator_install))
        process_notice(NOTICE_NO_MONITORING);
    methods_set_own_work(false);
}

static void enter_python(size_t skipped_frames)
{
    begin_python();
    if (process_terms) /* Code that an earlier attach left out has stopped reporting. */
        watch_look_again();
    methods_set_own_work(true);
    calls_enter_open_frames(skipped_frames);
    methods_set_own_work(false);
}

static void leave_python(void)
{
    if (has_monitoring())
        monitoring_remove();
    else
        evaluator_remove();
}

static void end_thread(void)
{
    evaluator_end_thread();
    calls_end_thread();
}

static const struct method CALLS = {.flag = METHOD_CALLS,
                                    .begin_process = begin_process,
                                    .end_process = calls_settle_thread,
                                    .begin_python = begin_python,
                                    .enter_python = enter_python,
                                    .leave_python = leave_python,
                                    .discount = calls_discount_other_probe,
#ifdef CAN_PATCH
                                    .end_pause = stubs_wake,
#endif
                                    .suspend_task = parking_suspend,
                                    .resume_task = parking_resume,
                                    .end_task = parking_forget,
                                    .end_thread = end_thread,
                                    .forget_recording = calls_forget_recording};
REGISTER_METHOD(CALLS);
