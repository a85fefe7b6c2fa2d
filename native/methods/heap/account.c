#include "methods/heap/account.h"

#include "base/order.h"
#include "base/own_memory.h"
#include "base/reusable.h"
#include "methods/heap/sites.h"
#include "methods/heap/tables.h"
#include "methods/heap/touched.h"

enum { FIRST_INDEX_ENTRIES = 256, LOOK_AHEAD = 4 };

struct all_accounts *all_accounts;

#define EACH_ACCOUNT(account) \
    for (struct account *account = all_accounts->newest; account; account = account->next)

bool accounts_create(void)
{
    if (!all_accounts && !(all_accounts = allocate_pages_wiped_on_fork(sizeof *all_accounts)))
        return false;
    all_accounts->peak = all_accounts->live_bytes = all_accounts->peak_bytes = 0;
    return cohorts_create();
}

static bool ready_for_use(struct account *account, const bool *is_in_use)
{
    account->is_in_use = is_in_use;
    atomic_thread_fence(memory_order_seq_cst);
    if (!account->index &&
        (account->index = table_allocate(FIRST_INDEX_ENTRIES * sizeof *account->index, false)))
        account->index_mask = FIRST_INDEX_ENTRIES - 1;
    if (account->process != process_id()) {
        ledger_turn_page(&account->ledger);
        account->cohort = account->older_cohort = (struct cohort){0};
        account->blocks = 0;
    }
    account->process = process_id();
    return account->is_taken = account->index != NULL;
}

struct account *account_take(const bool *is_in_use)
{
    struct account *account = REUSABLE_TAKE(all_accounts->newest);
    if (!account && (account = allocate_pages(sizeof *account)))
        REUSABLE_ADD(all_accounts->newest, account);
    return account && ready_for_use(account, is_in_use) ? account : NULL;
}

bool accounts_rest(void)
{
    if (!all_accounts)
        return false;
    EACH_ACCOUNT (account) {
        /* The thread may be ending, so the read is checked. */
        struct own_memory own;
        if (!account->is_taken)
            continue;
        const bool *is_in_use = account->is_in_use;
        if (!is_in_use ||
            (memory_view(own_memory_begin(&own), (uintptr_t)is_in_use, 1) && flag_is_up(is_in_use)))
            return false;
    }
    EACH_ACCOUNT (account) {
        spool_finish(&account->ledger.writer);
        if (account->index)
            table_release(account->index, (account->index_mask + 1) * sizeof *account->index);
        account->index = NULL;
    }
    return true;
}

static void share(struct account *account)
{
    all_accounts->live_bytes += account->process == process_id() ? account->unshared_bytes : 0;
    account->unshared_bytes = 0;
}

void account_release(struct account *account)
{
    share(account);
    account->search.buffer = 0;
    account->is_in_use = NULL;
    account->is_taken = false;
}

int64_t accounts_live_bytes(void)
{
    int64_t bytes = all_accounts->live_bytes;
    EACH_ACCOUNT (account)
        bytes += account->process == process_id() ? account->unshared_bytes : 0;
    return bytes;
}

int64_t accounts_live_blocks(void)
{
    int64_t blocks = 0;
    EACH_ACCOUNT (account)
        blocks += account->process == process_id() ? account->blocks : 0;
    return blocks;
}

void accounts_cut(void)
{
    if (cohorts_cut())
        EACH_ACCOUNT (account)
            __atomic_store_n(&account->cohort.end, 0, __ATOMIC_RELAXED);
}

/* In the totals of its allocation, the two would cancel, and it would not show over time. */
void account_set_free_apart(struct account *account, struct block block, uint64_t time)
{
    enum { SHORTEST_LIFE = 5000 }; /* microseconds */
    uint64_t birth = block_born_at(&block, time);
    struct index_entry *entry =
        account_entry(account, totals_key(block.site, block.context, &account->cohort));
    if (time > birth + SHORTEST_LIFE * ticks_per_microsecond && birth >= account->cohort.start)
        entry->key = 0;
}

void account_catch_up(struct account *account, uint64_t time)
{
    struct cohort newest = cohort_now(time, account->opened, account->updates);
    if (newest.number != account->cohort.number)
        ledger_turn_page(&account->ledger);
    account->cohort = newest;
    account->opened = account->updates = 0;
}

const struct cohort *account_older_cohort(struct account *account, uint64_t birth)
{
    if (birth < account->older_cohort.start || birth >= account->older_cohort.end)
        account->older_cohort = cohort_at(birth);
    return &account->older_cohort;
}

/* Totals that the index forgets are opened again when they are next needed. */
static void make_room_in_index(struct account *account)
{
    enum { MOST_ENTRIES = 1 << 18 }; /* More would only miss the processor's caches. */
    size_t count = account->index_mask + 1;
    struct index_entry *larger =
        count < MOST_ENTRIES ? table_allocate(4 * count * sizeof *larger, false) : NULL;
    if (larger) {
        table_release(account->index, count * sizeof *larger);
        account->index = larger;
        account->index_mask = 4 * count - 1;
    }
    ledger_turn_page(&account->ledger);
}

struct heap_totals *account_open_totals(struct account *account, uint32_t site, uint32_t context,
                                        const struct cohort *cohort, uint64_t time)
{
    if (account->ledger.blocks_on_page > account->index_mask / 2)
        make_room_in_index(account);
    struct heap_totals *totals = ledger_take(&account->ledger, BLOCK_HEAP_TOTALS, sizeof *totals);
    if (totals) {
        uint64_t key = totals_key(site, context, cohort);
        *account_entry(account, key) = (struct index_entry){
            .key = key,
            .page = account->ledger.page,
            .offset = (uint32_t)((char *)totals - (char *)account->ledger.writer.extent.header)};
        /* New sites come in bursts, and their totals are taken downwards. */
        size_t later_slot = first_slot_of(key + LOOK_AHEAD);
        __builtin_prefetch(&account->index[later_slot & account->index_mask]);
        __builtin_prefetch(&account->index[(later_slot + INDEX_RUN + 1) & account->index_mask]);
        __builtin_prefetch(totals - LOOK_AHEAD);
    }
    totals = totals ? totals : &account->unrecorded;
    *totals = (struct heap_totals){.stack = site_at(site)->stack,
                                   .context = context,
                                   .type = site_at(site)->type,
                                   .cohort = (int64_t)cohort->timestamp,
                                   .first = (int64_t)time};
    account->opened++;
    return totals;
}

/* Whatever moves the process's live bytes or its peak does so under a lock, together with its own
 * totals. Otherwise a thread that is interrupted between the two would be on the wrong side of a
 * peak that others set meanwhile. */
void account_change_shared(struct account *account, struct heap_totals *totals, int64_t allocated,
                           int64_t freed, uint64_t time)
{
    lock_take(&all_accounts->peak_lock);
    save_balance(totals);
    totals->bytes += allocated;
    totals->freed_bytes += freed;
    bool is_due = account->unshared_bytes > SHARING_STEP || account->unshared_bytes < -SHARING_STEP;
    if (is_due)
        share(account);
    if (allocated && is_above_peak(account->unshared_bytes)) {
        atomic_store_explicit(&all_accounts->peak_bytes,
                              RELAXED(all_accounts->live_bytes) + account->unshared_bytes,
                              memory_order_relaxed);
        /* Another thread's block may have been born since this one's time was read. */
        time = all_accounts->newest->next ? ticks() : time;
        atomic_store_explicit(&all_accounts->peak, (int64_t)account_birth_time(time),
                              memory_order_relaxed);
        save_balance(totals);
    }
    lock_release(&all_accounts->peak_lock);
}

void account_measure(struct account *account, struct block *block, enum measuring when)
{
    if (block->size < SMALLEST_MEASURED || block->is_measured != (when == END_CALLED_OFF) ||
        settings.is_endless)
        return;
    block->is_measured = when != END_CALLED_OFF;
    int64_t untouched = touched_count_others(block->address, block->size);
    if (!untouched)
        return;
    untouched =
        (int64_t)((double)untouched / (double)block->size * (double)block_weight(block).bytes);
    untouched = when == END_CALLED_OFF ? -untouched : untouched;
    uint64_t time = account_birth_time(ticks()), birth = block_born_at(block, time);
    struct heap_totals *totals = totals_for(account, block, birth, time);
    totals->untouched_at_peak += (int64_t)birth <= totals->peak ? untouched : 0;
    totals->untouched_at_end += when == AT_FREE ? 0 : untouched;
}

static void correct(struct account *account, const struct block *block, int sign)
{
    if (settings.is_endless) {
        changes_record(*block, HEAP_CORRECTED, sign);
        return;
    }
    /* Dated to the allocation, so that it lands in the same slice. */
    uint64_t birth = block_born_at(block, ticks());
    struct weight weight = block_weight(block);
    struct heap_totals *totals = totals_for(account, block, birth, birth);
    totals->allocations += sign * weight.allocations;
    totals->bytes += sign * weight.bytes;
    totals->bytes_at_peak += (int64_t)birth <= totals->peak ? sign * weight.bytes : 0;
}

void account_move(struct account *account, struct block *block, uint32_t site)
{
    correct(account, block, -1);
    block->site = site;
    correct(account, block, 1);
}

/* The peak stays. If the block raised it, that was by the size of one small object. */
void account_take_back(struct account *account, const struct block *block)
{
    correct(account, block, -1);
    account->unshared_bytes -= block_weight(block).bytes;
    account->blocks -= block_weight(block).allocations;
}
