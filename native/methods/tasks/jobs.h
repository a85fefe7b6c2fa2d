/* Carries the cause of a pool's job from the strand that hands it over to the one that runs it.
 * Without the lock. */
#pragma once

#include "agent/capture/thread.h"
#include "methods/tasks/strands.h"

/* A job is known by the address of an object that goes from thread to thread. */
void jobs_hand_over_item(uintptr_t item, const struct frame_link *frame);
void jobs_take_item(uintptr_t item, uintptr_t callable, uintptr_t arguments);
void jobs_drop_item(uintptr_t item);
/* For a job that becomes a new task. This needs the lock. */
void jobs_give_item_to(uintptr_t item, struct strand *task);

/* Or by its number and its pool's queue, which may lead to another process. */
void jobs_hand_over_numbered(uintptr_t queue, uint32_t number, const struct frame_link *frame);
void jobs_take_numbered(uintptr_t queue, uint32_t number, uintptr_t callable, uintptr_t arguments,
                        uintptr_t worker_frame);

/* The thread's job is over, if it has one. */
void jobs_end(void);
bool jobs_has_one(void);
