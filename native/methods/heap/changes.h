/* A recording without end tells of each sampled block as it comes and goes, and ingest keeps the
 * balances. Totals in the spool could not be read at a slice's end, since an idle thread never
 * leaves them, and their cohorts would run out. */
#pragma once

#include "methods/heap/block.h"
#include "spool/format.h"

/* Or starts afresh. */
bool changes_create(void);

/* The sign is that of the change in live bytes. A free that is lost would pass for a leak for good,
 * so what finds the spool full waits for room. */
void changes_record(struct block block, enum heap_step step, int sign);

/* Returns whether none is waiting now. Until then, no new block may be recorded. */
bool changes_catch_up(void);
