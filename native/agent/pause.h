/* Pauses, which the program asks for. Ingest drops the samples and waits that fall in one, and the
 * probes that sum leave it out themselves. */
#pragma once

#include "agent/capture/process.h"
#include "base/system.h"

extern THREAD_LOCAL uint32_t thread_pauses;

static inline bool is_paused(void)
{
    return thread_pauses | atomic_load_explicit(&process->pauses, memory_order_relaxed) |
           spool_awaits_resume();
}

/* For how long the process has been paused in all. */
uint64_t paused_ticks(void);

/* These do nothing outside a recording. Pauses nest. */
EXPORT void cutaway_pause(bool is_of_thread);
EXPORT void cutaway_resume(bool is_of_thread);
EXPORT void cutaway_mark(const char *name, size_t size);
