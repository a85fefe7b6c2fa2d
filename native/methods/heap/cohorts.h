/* A process's life, cut into stretches on which all its threads agree. Totals count the blocks of
 * one cohort, which is those born in one stretch, so a free can be set against its allocation. */
#pragma once

#include "base/system.h"

#include <stdbool.h>

enum { COHORT_BITS = 12 };

struct cohort {
    uint32_t number;
    uint64_t start, end; /* Ticks. The newest one lasts at least until its end. */
    uint64_t timestamp;  /* of its start, which also names it in the spool */
};

/* Or starts afresh. */
bool cohorts_create(void);

/* The newest, at a time when the one that a thread knew has run out. The thread tells how many
 * totals it has opened and updated since it last asked. */
struct cohort cohort_now(uint64_t time, uint64_t opened, uint64_t updates);

/* For a time before the newest one's start. */
struct cohort cohort_at(uint64_t time);

/* Makes the next thread that asks begin a cohort from now, unless that has been done too often. */
bool cohorts_cut(void);
