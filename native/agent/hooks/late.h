/* Recordings that begin and end inside a running Python program. src/cutaway/recorder/inside.py
 * calls these with the GIL. One spool serves all of a process's recordings, each of which has its
 * own ids for the process and its threads. */
#pragma once

#include "base/system.h"

/* `children_agent` is the library for new programs. Returns false if the spool cannot be opened. */
EXPORT bool cutaway_start(const char *spool_path, const char *children_agent);
/* Has an older thread sampled once it next runs. */
EXPORT void cutaway_invite_thread(int tid);
EXPORT void cutaway_enter_python(size_t skipped_frames);
/* Has each thread begin new counters of calls, so that none holds time from both sides of now. */
EXPORT void cutaway_divide(void);
EXPORT void cutaway_stop(void);
EXPORT bool cutaway_is_recording(void);

/* The steps that an attach shares. No thread is adopted between the first two. */
void late_begin_process(void);
void late_begin_methods(void);
void late_withdraw_invitations(void);
