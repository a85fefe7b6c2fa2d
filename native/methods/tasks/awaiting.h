/* Under wall: where suspended tasks are, and who waits for whom. All of this needs the strands'
 * lock, and does nothing under other methods.
 *
 * A task that another awaits stands on that one's stack. So does a job that it awaits. While there
 * is any such, the one that waits does not count. */
#pragma once

#include "methods/tasks/strands.h"

static inline bool awaits_are_recorded(void)
{
    return settings.methods & METHOD_WALL && thread_is_recorded();
}

static inline uint64_t awaiting_now(void)
{
    return settings.methods & METHOD_WALL ? now() : 0;
}

/* Reads the frames of a suspended coroutine into the lane. Returns the future that it awaits. */
uintptr_t awaiting_read(struct lane *lane, const struct strand *strand);

void awaiting_note_birth(struct strand *parent, struct strand *child);
/* The lane has the coroutine's frames. */
void awaiting_begin(struct strand *strand, struct lane *lane, uintptr_t future, uint64_t time);
/* For a coroutine that is sure to go on soon. Its frames are read then, if at all. */
void awaiting_begin_lazily(struct strand *strand, uint64_t time);
void awaiting_begin_on(struct strand *strand, uint64_t stack);
/* For a coroutine that has been suspended since before anyone looked. */
void awaiting_catch_up(struct strand *strand);
void awaiting_end(struct strand *strand);
void awaiting_forget(struct strand *strand);

/* As the strand stops running. */
void awaiting_note_stall(const struct strand *strand, uint64_t time);

/* The strand hands a job to a pool, from within `frame`. Returns a number for what follows. */
uint32_t awaiting_expect_job(struct strand *strand, uintptr_t frame, bool is_elsewhere);
void awaiting_count_job(struct strand *strand, uint32_t job_serial, int change);

/* For a recording that the program begins itself, on the thread that does. */
void awaiting_note_start(void);
