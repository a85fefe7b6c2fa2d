#include "methods/heap/account.h"

#include "methods/heap/sites.h"
#include "methods/heap/touched.h"

/* Threads share their changes in steps, or they would fight over one word. So with several, the
 * moment of the peak is found to within this much for each. */
enum { SHARING_STEP = 16 << 10 };
enum { LARGEST_INDEX_BITS = 28 };

static struct {
    struct account *_Atomic accounts;
    _Alignas(64) _Atomic int64_t live_bytes;
    _Alignas(64) _Atomic int64_t peak_bytes;
    _Atomic int64_t peak; /* its time, which only ever rises, since it also names the peak */
    brief_lock peak_lock;
} *whole;

#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

struct index_entry {
    _Alignas(32) uint32_t site;
    uint32_t context, page;
    struct heap_totals *totals;
};

bool accounts_create(void)
{
    if (!whole)
        whole = allocate_pages_wiped_on_fork(sizeof *whole);
    if (whole)
        whole->peak = whole->live_bytes = whole->peak_bytes = 0;
    return whole != NULL;
}

static struct account *in_this_recording(struct account *account)
{
    if (account->process != process_id())
        ledger_turn_page(&account->ledger);
    account->process = process_id();
    return account;
}

struct account *account_take(void)
{
    for (struct account *account = whole->accounts; account; account = account->next)
        if (!account->is_taken && !atomic_exchange(&account->is_taken, true))
            return in_this_recording(account);
    struct account *account = allocate_pages(sizeof *account);
    if (!account || !pages_reserve(&account->index, 1))
        return NULL;
    account->is_taken = true;
    account->next = whole->accounts;
    while (!atomic_compare_exchange_weak(&whole->accounts, &account->next, account)) {}
    return in_this_recording(account);
}

static void share(struct account *account)
{
    whole->live_bytes += account->process == process_id() ? account->unshared_bytes : 0;
    account->unshared_bytes = 0;
}

void account_release(struct account *account)
{
    share(account);
    account->newest_object = 0;
    account->is_taken = false;
}

/* Entries of earlier pages count as empty. */
HOT struct index_entry *find_entry(const struct account *account, const struct block *block)
{
    struct index_entry *entries = account->index.start;
    size_t mask = account->index.bytes / sizeof *entries - 1;
    size_t slot = hash_index(join_halves(block->context, block->site), LARGEST_INDEX_BITS);
    for (;; slot++) {
        struct index_entry *entry = &entries[slot & mask];
        if (entry->page != account->ledger.page ||
            (entry->site == block->site && entry->context == block->context))
            return entry;
    }
}

__attribute__((noinline)) static struct heap_totals *
open_totals(struct account *account, const struct block *block, uint64_t time)
{
    if (account->ledger.blocks_on_page >= account->index.bytes / sizeof(struct index_entry) / 2) {
        pages_reserve(&account->index, 4 * account->index.bytes);
        ledger_turn_page(&account->ledger);
    }
    struct heap_totals *totals = ledger_take(&account->ledger, BLOCK_HEAP_TOTALS, sizeof *totals);
    totals = totals ? totals : &account->unrecorded;
    const struct site *site = site_at(block->site);
    *totals = (struct heap_totals){
        .stack = site->stack, .context = block->context, .type = site->type, .first = time};
    *find_entry(account, block) = (struct index_entry){.site = block->site,
                                                       .context = block->context,
                                                       .page = account->ledger.page,
                                                       .totals = totals};
    return totals;
}

static inline void save_balance(struct heap_totals *totals, int64_t peak)
{
    totals->bytes_at_peak = totals->bytes - totals->freed_bytes;
    totals->untouched_at_peak = totals->untouched_at_end;
    totals->peak = peak;
}

/* Valid until the next call. */
HOT struct heap_totals *totals_for(struct account *account, const struct block *block,
                                   uint64_t time)
{
    if (__builtin_expect(time > account->next_check, 0)) {
        uint32_t page = account->ledger.page;
        account->next_check = ledger_keep_time(&account->ledger, account->updates);
        account->updates = page == account->ledger.page ? account->updates : 0;
    }
    account->updates++;
    const struct index_entry *entry = find_entry(account, block);
    struct heap_totals *totals = __builtin_expect(entry->page == account->ledger.page, 1)
                                     ? entry->totals
                                     : open_totals(account, block, time);
    totals->last = (int64_t)time > totals->last ? (int64_t)time : totals->last;
    if (totals->peak != RELAXED(whole->peak))
        save_balance(totals, RELAXED(whole->peak));
    return totals;
}

struct weight {
    int64_t allocations, bytes;
};

/* A sampled block's count is rounded at random, but in the same way when it is freed. */
HOT struct weight weight_of(const struct block *block)
{
    if (!block->hits)
        return (struct weight){.allocations = !block->is_piece, .bytes = block->size};
    uint64_t bytes = block->hits * settings.sample_bytes, size = block->size + !block->size;
    return (struct weight){.allocations = (int64_t)((bytes + mix(block->birth_low) % size) / size),
                           .bytes = block->size ? (int64_t)bytes : 0};
}

uint64_t account_birth_time(void)
{
    uint64_t time = ticks(), earliest = RELAXED(whole->peak) + (1 << BIRTH_SHIFT);
    return time > earliest ? time : earliest;
}

HOT bool is_above_peak(int64_t unshared_bytes)
{
    return RELAXED(whole->live_bytes) + unshared_bytes > RELAXED(whole->peak_bytes);
}

/* Whatever moves the process's live bytes or its peak does so under a lock, together with its own
 * totals. Otherwise a thread that is interrupted between the two would be on the wrong side of a
 * peak that others set meanwhile. */
HOT void change_balance(struct account *account, struct heap_totals *totals, int64_t allocated,
                        int64_t freed)
{
    int64_t change = allocated - freed;
    account->unshared_bytes += change;
    bool is_due = account->unshared_bytes > SHARING_STEP || account->unshared_bytes < -SHARING_STEP;
    if (!is_due && (change <= 0 || !is_above_peak(account->unshared_bytes))) {
        totals->bytes += allocated;
        totals->freed_bytes += freed;
        return;
    }
    lock_take(&whole->peak_lock);
    if (totals->peak != RELAXED(whole->peak))
        save_balance(totals, RELAXED(whole->peak));
    totals->bytes += allocated;
    totals->freed_bytes += freed;
    if (is_due)
        share(account);
    if (change > 0 && is_above_peak(account->unshared_bytes)) {
        atomic_store_explicit(&whole->peak_bytes,
                              RELAXED(whole->live_bytes) + account->unshared_bytes,
                              memory_order_relaxed);
        atomic_store_explicit(&whole->peak, account_birth_time(), memory_order_relaxed);
        save_balance(totals, RELAXED(whole->peak));
    }
    lock_release(&whole->peak_lock);
}

void account_allocate(struct account *account, const struct block *block, uint64_t time)
{
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, time);
    totals->allocations += weight.allocations;
    change_balance(account, totals, weight.bytes, 0);
    if (__builtin_expect(block->size >= SMALLEST_MEASURED, 0))
        touched_forget(block->address, block->size);
}

void account_free(struct account *account, const struct block *block, uint64_t time)
{
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, time);
    int64_t age = (int64_t)block_age(block, time);
    totals->freed_allocations += weight.allocations;
    totals->lifetimes += (double)age * (double)weight.allocations;
    totals->longest_lifetime = age > totals->longest_lifetime ? age : totals->longest_lifetime;
    change_balance(account, totals, 0, weight.bytes);
}

static int64_t birth_of(const struct block *block)
{
    uint64_t time = account_birth_time();
    return (time >> BIRTH_SHIFT << BIRTH_SHIFT) - block_age(block, time);
}

void account_measure(struct account *account, struct block *block, enum measuring when)
{
    if (block->size < SMALLEST_MEASURED || block->is_measured != (when == END_CALLED_OFF))
        return;
    block->is_measured = when != END_CALLED_OFF;
    int64_t untouched = touched_count_others(block->address, block->size);
    if (!untouched)
        return;
    untouched = (int64_t)((double)untouched / block->size * (double)weight_of(block).bytes);
    untouched = when == END_CALLED_OFF ? -untouched : untouched;
    struct heap_totals *totals = totals_for(account, block, ticks());
    totals->untouched_at_peak += birth_of(block) <= totals->peak ? untouched : 0;
    totals->untouched_at_end += when == AT_FREE ? 0 : untouched;
}

static void correct(struct account *account, const struct block *block, int sign)
{
    /* Dated to the allocation, so that it lands in the same slice. */
    int64_t birth = birth_of(block);
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, birth);
    totals->allocations += sign * weight.allocations;
    totals->bytes += sign * weight.bytes;
    totals->bytes_at_peak += birth <= totals->peak ? sign * weight.bytes : 0;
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
    account->unshared_bytes -= weight_of(block).bytes;
}
