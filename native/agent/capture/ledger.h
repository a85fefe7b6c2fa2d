/* Counters that live in the spool, in slices of time. A ledger serves one thread at a time.
 *
 * Whoever keeps a pointer to a block keeps the page number too, and takes a new block once that
 * has moved on. Slices lengthen as the run goes on, so the spool follows what is counted and not
 * how often. */
#pragma once

#include "spool/facts.h"

struct ledger {
    struct spool_writer writer;
    uint32_t page;
    uint32_t blocks_on_page;
    uint64_t page_start; /* ticks */
};

/* Measured when the first ledger is needed; good to a percent. */
extern uint64_t ticks_per_microsecond;
void ledgers_begin_process(void);

/* Records what the tick clock reads now, so that ticks can be turned into time. */
void record_ticks(void);

/* May turn the page. NULL if the spool is full. */
void *ledger_take(struct ledger *ledger, enum block_type type, size_t size);
void ledger_turn_page(struct ledger *ledger);

/* Whether a slice of time that began at `start` is long enough for what it has counted. */
bool ledger_slice_is_due(uint64_t start, uint64_t time, uint64_t blocks, uint64_t updates);
/* For how long there is no need to ask again. */
uint64_t ledger_shortest_slice(uint64_t time);
/* Records what ingest needs to know at the start of each. */
void ledger_begin_slice(void);

/* Turns the page if that is due, given how many updates it has had. Returns when to ask again. */
uint64_t ledger_keep_time(struct ledger *ledger, uint64_t updates);
