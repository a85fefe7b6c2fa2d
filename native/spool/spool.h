/* The spool's header, which every process maps. All of this is safe in a signal handler. */
#pragma once

#include "base/pages.h"
#include "spool/format.h"

#include <stdbool.h>

/* Only this folder reads it. It is mapped up to the first extent. */
extern struct spool_header *spool;
/* A private copy, since a process of another user could change the header's. */
extern struct settings settings;

/* Maps the spool and closes the descriptor, since programs close those. */
bool spool_map(long descriptor);
bool spool_open(const char *path);
/* For a process that is attached to, which gets a spool for each recording. It is mapped where the
 * last one was, so a thread that is late never finds a hole. This closes the descriptor too. */
bool spool_replace(long descriptor);
/* Leaves a closed header in its place. The spool itself stays open for other processes. */
void spool_let_go(void);
/* Moves on with each spool. */
extern _Atomic uint32_t spool_generation;
/* Makes the next id larger than this one. */
void spool_skip_ids(uint32_t id);
/* For a new recording in a spool that is mapped already. */
void spool_read_settings(void);

static inline bool spool_is_closed(void)
{
    return spool->closed;
}

static inline bool spool_awaits_resume(void)
{
    return atomic_load_explicit(&spool->awaits_resume, memory_order_relaxed);
}

/* Returns whether it was this call that ended the wait. */
bool spool_resume(void);
void spool_close(void);
/* Closes the spool once --duration is up, which the recorder may not have lived to do. */
void spool_mind_deadline(void);
void spool_count_loss(void);
/* Returns how many samplers started before this one, in all processes. */
uint32_t spool_count_sampler(void);

/* An id that is unique in the recording, or 0 when they have run out. */
uint32_t spool_new_id(void);
/* Ask before taking an id that can be done without. */
bool spool_has_many_ids_left(void);
uint32_t spool_new_span(void);
/* For what there is no end of, and no frame holds. In a recording without end these never run out,
 * but come round again after thousands of millions. */
uint32_t spool_new_passing_id(void);

/* When it has moved on, ingest may forget the stacks that it was told of before. */
static inline uint32_t spool_stack_edition(void)
{
    return atomic_load_explicit(&spool->stack_edition, memory_order_relaxed);
}

/* Another thread may have the slot, which its tid shows. */
struct presence *spool_presence(int tid);
/* settings.handover_slots of them. */
struct handover *spool_handovers(void);

/* SHARED_AREA_BYTES, for what processes tell each other. */
void *spool_shared_area(void);
/* The queue for extents of SMALLEST_EXTENT << size_class bytes. Its slots follow it. */
struct free_extents *spool_free_extents(unsigned size_class);
/* The slots of the table of known code. */
_Atomic uint64_t *spool_known_code(void);

/* Whether the recorder wants to hear of programs that the agent cannot enter. */
static inline bool spool_receives_guests(void)
{
    return spool->receives_guests;
}

static inline void spool_stop_announcing_guests(void)
{
    spool->receives_guests = false;
}
