/* Stops one running thread of another process for a moment, with ptrace. For one caller at a time.
 *
 *     struct stop stop;
 *     if (stop_thread(&(struct stop_request){.pid = pid, .tid = tid}, &stop) == STOP_MADE) {
 *         ... walk from stop.registers, and keep the result only if stop_is_in_force() ...
 *         stop_release();
 *     }
 *
 * The tracer is a process of its own (stopper.h), so the caller may be killed or stopped. */
#pragma once

#include "outside/stopper.h"

/* Forks the tracer, unless it is there. stop_thread does so too. */
bool stops_begin(void);
enum stop_outcome stop_thread(const struct stop_request *asked, struct stop *stop);
/* The thread goes on by itself after LONGEST_STOP. */
bool stop_is_in_force(void);
void stop_release(void);
void stops_end(void);
