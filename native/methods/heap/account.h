/* Sums what one thread allocates and frees, in the spool.
 *
 * The peak needs no snapshot: totals save their balance when they first change after a new one. */
#pragma once

#include "agent/capture/ledger.h"
#include "base/array.h"
#include "methods/heap/blocks.h"

enum { SMALLEST_MEASURED = 1 << 20 };
enum measuring { AT_FREE, AT_END, END_CALLED_OFF };

struct account {
    struct account *next;
    _Atomic bool is_taken;
    uint32_t process;
    struct ledger ledger;
    uint64_t next_check, updates;
    int64_t unshared_bytes;  /* not yet added to the process's live bytes */
    struct pages index;      /* of the totals on the ledger's page */
    uintptr_t newest_object; /* whose type is yet to be checked */
    uint32_t newest_site;    /* from before its type was guessed */
    uint32_t newest_context;
    struct heap_totals unrecorded;
};

/* Or starts them afresh, as the blocks and mappings are for a new recording. */
bool accounts_create(void);
/* NULL if there is no memory. */
struct account *account_take(void);
void account_release(struct account *account);

/* The time for a new block: now, but later than the last peak, however coarse the clock. */
uint64_t account_birth_time(void);
void account_allocate(struct account *account, const struct block *block, uint64_t time);
void account_free(struct account *account, const struct block *block, uint64_t time);
/* Records how much of a large block has never been written or read. The block must be mapped. */
void account_measure(struct account *account, struct block *block, enum measuring when);
void account_move(struct account *account, struct block *block, uint32_t site);
/* As if the block had never been allocated. */
void account_take_back(struct account *account, const struct block *block);
