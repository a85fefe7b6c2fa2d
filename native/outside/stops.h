/* Stops a Python thread for a moment, to read its frames.
 *
 * ptrace's own interrupt could land in a system call and cut it short. Here a perf event that fires
 * only in user mode sends a signal, which the tracer is shown first and swallows. The signal is
 * one that is ignored by default, so the recorder can die at any moment. */
#pragma once

#include "outside/tasks.h"

/* Returns whether the sample will be recorded with the stack of the thread's next stop. If not,
 * its weight may have grown by those of others that had waited in vain. */
bool stops_defer(struct task *task, struct sample_record *sample);
/* Whether a sample is of the context switch that a stop itself caused. */
bool stops_caused(const struct task *task, uint8_t event, const struct registers *sampled);
/* Lets every stopped thread go on. */
void stops_serve(void);
void stops_end_task(struct task *task);
void stops_end(void);
