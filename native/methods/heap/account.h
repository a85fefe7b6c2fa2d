/* Sums what one thread allocates and frees, in the spool.
 *
 * The peak needs no snapshot: totals save their balance when they first change after a new one. */
#pragma once

#include "agent/capture/ledger.h"
#include "methods/heap/block.h"
#include "methods/heap/changes.h"
#include "methods/heap/cohorts.h"
#include "methods/heap/sites.h"

enum { SMALLEST_MEASURED = 1 << 20 };
enum measuring { AT_FREE, AT_END, END_CALLED_OFF };

/* Threads share their changes in steps, or they would fight over one word. So with several, the
 * moment of the peak is found to within this much for each. */
enum { SHARING_STEP = 16 << 10 };

struct index_entry {
    uint64_t key; /* a site, a context and a cohort */
    uint32_t page;
    uint32_t offset; /* of the totals, in the ledger's extent */
};

/* See owners.h. */
enum { MOST_CANDIDATES = 48 };

struct owner_search {
    uintptr_t buffer; /* 0 if there is no search */
    uint64_t birth;
    struct way way;
    int looks_left, count;
    uintptr_t candidates[MOST_CANDIDATES];
};

struct account {
    struct account *next; /* See base/reusable.h. */
    _Atomic bool is_taken;
    const bool *_Atomic is_in_use; /* its thread's own variable */
    uint32_t process;
    struct cohort cohort, older_cohort; /* the newest, and the last other one that was needed */
    uint64_t opened, updates;           /* since it last asked for the newest */
    int64_t unshared_bytes;             /* not yet added to the process's live bytes */
    int64_t blocks;                     /* allocated, less freed */
    struct index_entry *index;          /* of the totals on the ledger's page */
    size_t index_mask;
    struct ledger ledger;
    struct owner_search search;
    struct heap_totals unrecorded;
};

extern struct all_accounts {
    struct account *_Atomic newest;
    _Alignas(64) _Atomic int64_t live_bytes;
    _Alignas(64) _Atomic int64_t peak_bytes;
    _Atomic int64_t peak; /* its time, which only ever rises, since it also names the peak */
    brief_lock peak_lock;
} *all_accounts;

#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

/* Or starts them afresh, as the blocks and mappings are for a new recording. */
bool accounts_create(void);
/* NULL if there is no memory. */
struct account *account_take(const bool *is_in_use);
/* Once no hook can begin: whether none is under way. If so, it lets go of their memory. */
bool accounts_rest(void);
void account_release(struct account *account);

/* Of the whole process. Other threads may be changing them. */
int64_t accounts_live_bytes(void);
int64_t accounts_live_blocks(void);

/* What is allocated from now on is kept apart from what came before. */
void accounts_cut(void);

/* Records how much of a large block has never been written or read. The block must be mapped. */
void account_measure(struct account *account, struct block *block, enum measuring when);
void account_move(struct account *account, struct block *block, uint32_t site);
/* As if the block had never been allocated. */
void account_take_back(struct account *account, const struct block *block);

/* The slow parts of what follows. */
void account_set_free_apart(struct account *account, struct block block, uint64_t time);
void account_catch_up(struct account *account, uint64_t time);
const struct cohort *account_older_cohort(struct account *account, uint64_t birth);
struct heap_totals *account_open_totals(struct account *account, uint32_t site, uint32_t context,
                                        const struct cohort *cohort, uint64_t time);
void account_change_shared(struct account *account, struct heap_totals *totals, int64_t allocated,
                           int64_t freed, uint64_t time);

/* The time for a new block: now, but later than the last peak, however coarse the clock. */
HOT uint64_t account_birth_time(uint64_t time)
{
    uint64_t earliest = (uint64_t)RELAXED(all_accounts->peak) + (1 << BIRTH_SHIFT);
    return time > earliest ? time : earliest;
}

HOT uint64_t totals_key(uint32_t site, uint32_t context, const struct cohort *cohort)
{
    return pack(site, SITE_BITS, pack(cohort->number, COHORT_BITS, context));
}

/* Sites that were made together are mostly used together, so their entries lie in runs. */
enum { INDEX_RUN = 16 };

HOT size_t first_slot_of(uint64_t key)
{
    enum { LARGEST_INDEX_BITS = 28 };
    return hash_index(key / INDEX_RUN, LARGEST_INDEX_BITS) + key % INDEX_RUN;
}

/* Entries of earlier pages count as empty. */
HOT struct index_entry *account_entry(const struct account *account, uint64_t key)
{
    /* A search steps clear of the run, and by an odd number, which reaches every entry. */
    for (size_t slot = first_slot_of(key);; slot += INDEX_RUN + 1) {
        struct index_entry *entry = &account->index[slot & account->index_mask];
        if (__builtin_expect(entry->key == key, 1) || entry->page != account->ledger.page)
            return entry;
    }
}

HOT void save_balance(struct heap_totals *totals)
{
    int64_t peak = RELAXED(all_accounts->peak);
    if (totals->peak != peak) {
        totals->bytes_at_peak = totals->bytes - totals->freed_bytes;
        totals->untouched_at_peak = totals->untouched_at_end;
        totals->peak = peak;
    }
}

/* Valid until the next call. The time is not before the birth. */
HOT struct heap_totals *totals_for(struct account *account, const struct block *block,
                                   uint64_t birth, uint64_t time)
{
    if (__builtin_expect(time >= account->cohort.end, 0))
        account_catch_up(account, time);
    const struct cohort *cohort = __builtin_expect(birth >= account->cohort.start, 1)
                                      ? &account->cohort
                                      : account_older_cohort(account, birth);
    account->updates++;
    const struct index_entry *entry =
        account_entry(account, totals_key(block->site, block->context, cohort));
    struct heap_totals *totals =
        __builtin_expect(entry->page == account->ledger.page, 1)
            ? (void *)((char *)account->ledger.writer.extent.header + entry->offset)
            : account_open_totals(account, block->site, block->context, cohort, time);
    totals->last = (int64_t)time > totals->last ? (int64_t)time : totals->last;
    save_balance(totals);
    return totals;
}

struct weight {
    int64_t allocations, bytes;
};

/* A sampled block's count is rounded at random, but in the same way when it is freed. */
HOT struct weight block_weight(const struct block *block)
{
    if (__builtin_expect(!block->hits, 1))
        return (struct weight){.allocations = !block->is_piece, .bytes = (int64_t)block->size};
    uint64_t bytes = block->hits * settings.sample_bytes, size = block->size + !block->size;
    return (struct weight){.allocations = (int64_t)((bytes + mix(block->birth) % size) / size),
                           .bytes = block->size ? (int64_t)bytes : 0};
}

HOT bool is_above_peak(int64_t unshared_bytes)
{
    return RELAXED(all_accounts->live_bytes) + unshared_bytes > RELAXED(all_accounts->peak_bytes);
}

HOT void account_allocate(struct account *account, const struct block *block, uint64_t time)
{
    if (__builtin_expect(settings.is_endless, 0)) {
        changes_record(block_copy(block), HEAP_ALLOCATED, 1);
        return;
    }
    struct weight weight = block_weight(block);
    struct heap_totals *totals = totals_for(account, block, time, time);
    totals->allocations += weight.allocations;
    account->blocks += weight.allocations;
    account->unshared_bytes += weight.bytes;
    if (account->unshared_bytes > SHARING_STEP || is_above_peak(account->unshared_bytes))
        account_change_shared(account, totals, weight.bytes, 0, time);
    else
        totals->bytes += weight.bytes;
}

HOT void account_free(struct account *account, const struct block *block, uint64_t time)
{
    if (__builtin_expect(settings.is_endless, 0)) {
        changes_record(block_copy(block), HEAP_FREED, -1);
        return;
    }
    struct weight weight = block_weight(block);
    uint64_t birth = block_born_at(block, time);
    time = time > birth ? time : birth;
    if (__builtin_expect(block->size >= SMALLEST_MEASURED, 0))
        account_set_free_apart(account, block_copy(block), time);
    struct heap_totals *totals = totals_for(account, block, birth, time);
    int64_t age = (int64_t)(time - birth);
    totals->freed_allocations += weight.allocations;
    totals->lifetimes += (double)age * (double)weight.allocations;
    totals->longest_lifetime = age > totals->longest_lifetime ? age : totals->longest_lifetime;
    account->blocks -= weight.allocations;
    account->unshared_bytes -= weight.bytes;
    if (__builtin_expect(account->unshared_bytes < -SHARING_STEP, 0))
        account_change_shared(account, totals, 0, weight.bytes, time);
    else
        totals->freed_bytes += weight.bytes;
}
