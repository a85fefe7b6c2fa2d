/* Tells the methods as Python functions start and end, in the main interpreter. It costs every call
 * something, so it is open only while a method looks for some function. All of this needs the GIL.
 *
 * Before 3.12 it is the hook that evaluates each frame, and leaves out coroutines. From 3.12 it is
 * a tool of sys.monitoring, which lets code of no interest stop reporting, and so stays open. */
#pragma once

#include "agent/capture/python_api.h"

/* Each open has one close, or lasts for good. */
void watch_open(void);
void watch_close(void);
void watch_open_for_good(void);
/* Has code report again that was of no interest to an earlier recording. */
void watch_look_again(void);

/* There is one evaluator's hook, so a method that needs it sets its own here. NULL takes it off. */
void watch_set_evaluator(frame_evaluator *evaluator);

/* Closes it, whoever has it open, until it is next opened. */
void watch_shut(void);
