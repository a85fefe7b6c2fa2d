/* The sampler that runs in the recorder. It has the whole C library.
 * src/cutaway/recorder/outside_library.py declares these functions too. */
#pragma once

#include "outside/request.h"

/* Returns false if the spool cannot be opened. */
EXPORT bool cutaway_begin(const char *spool_path, const struct request *asked);
/* A mapped perf buffer, of a page and then `size` bytes. */
EXPORT void cutaway_add_ring(void *start, uint64_t size, int cpu, int descriptor);
/* The samples that carry this id are of that one of the request's events. A watch is
 * all that was opened on one thread, and has a number above 0. */
EXPORT void cutaway_add_event_id(uint64_t id, uint64_t event, int descriptor, uint64_t watch);
EXPORT void cutaway_note_counter_times(struct counter_times_record *times);
/* Once all its threads have ended. */
EXPORT void cutaway_forget_watch(uint64_t watch);
/* Before the first guest (guests.h): takes this request's events or stops, for guests alone. */
EXPORT void cutaway_admit_guests(const struct request *asked);
/* The process is about to exec a guest; or with an id of 0, no longer. */
EXPORT void cutaway_expect_guest(int pid, uint32_t exec_id);
/* It has just been spawned. */
EXPORT void cutaway_adopt_guest(int pid, uint32_t exec_id);
/* It, or a child of its, may have begun threads before it had events. */
EXPORT void cutaway_follow_guest(int pid);
/* A process that is there from the start. */
EXPORT void cutaway_follow(int pid);
/* Until cutaway_end. */
EXPORT void cutaway_run(void);
EXPORT void cutaway_end(void);
/* Afterwards: whether there was next to no CPU time, and so the waits were polled to the end. */
EXPORT bool cutaway_saw_only_waits(void);
