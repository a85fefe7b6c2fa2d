/* Finds requests, jobs and tests, and the user's functions that handle them. Without the lock. */
#pragma once

#include "agent/method.h"

/* Whether a server has been imported, or the settings name functions. */
extern bool spans_are_expected;

/* `token` will be given to spans_end_function. */
enum interest spans_start_function(const struct function_start *start, uintptr_t token);
void spans_end_function(uintptr_t token);

/* Each of these opens the watch when there is something for it to find. */
void spans_begin_python(void);
void spans_import_module(const char *name);

/* The handler of a request that a job is part of may be a plain function, which only the watch
 * sees. */
void spans_seek_in_job(void);
void spans_stop_seeking(void);
