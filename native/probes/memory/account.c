#include "probes/memory/account.h"

#include "probes/memory/sites.h"

/* Threads share their changes in steps, or they would fight over one word. So with several, the
 * moment of the peak is found to within this much for each. */
enum { SHARING_STEP = 16 << 10, SMALLEST_MEASURED = 1 << 20 };

static struct {
    struct account *_Atomic accounts;
    _Alignas(64) _Atomic int64_t live_bytes;
    _Alignas(64) _Atomic int64_t peak_bytes;
    _Atomic uint64_t peak;
} *whole;

#define RELAXED(variable) atomic_load_explicit(&(variable), memory_order_relaxed)

struct index_entry {
    _Alignas(32) uint32_t site;
    uint32_t thread, page;
    struct heap_totals *totals;
};

bool accounts_create(void)
{
    if (!whole)
        whole = allocate_pages_wiped_on_fork(sizeof *whole);
    if (whole)
        whole->peak = (uint64_t)(whole->live_bytes = whole->peak_bytes = 0);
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
    size_t slot = ((uint64_t)block->thread << 32 | block->site) * 0x9e3779b97f4a7c15 >> 36;
    for (;; slot++) {
        struct index_entry *entry = &entries[slot & mask];
        if (entry->page != account->ledger.page ||
            (entry->site == block->site && entry->thread == block->thread))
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
    struct heap_totals *totals = ledger_take(&account->ledger, RECORD_HEAP_TOTALS, sizeof *totals);
    totals = totals ? totals : &account->unrecorded;
    const struct site *site = site_at(block->site);
    *totals = (struct heap_totals){site->stack, block->thread, site->type, .first = time};
    *find_entry(account, block) =
        (struct index_entry){block->site, block->thread, account->ledger.page, totals};
    return totals;
}

static inline void save_balance(struct heap_totals *totals, uint64_t peak)
{
    totals->bytes_at_peak = totals->bytes - totals->freed_bytes;
    totals->untouched_at_peak = 0;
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
    totals->last = time;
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
        return (struct weight){!block->is_piece, block->size};
    uint64_t bytes = block->hits * settings.sample_bytes, size = block->size + !block->size;
    return (struct weight){(int64_t)((bytes + mix(block->birth_low) % size) / size),
                           block->size ? (int64_t)bytes : 0};
}

HOT void change_live_bytes(struct account *account, int64_t change)
{
    account->unshared_bytes += change;
    if ((uint64_t)(account->unshared_bytes + SHARING_STEP) > 2 * SHARING_STEP)
        share(account);
}

void account_allocate(struct account *account, const struct block *block, uint64_t time)
{
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, time);
    totals->allocations += weight.allocations;
    totals->bytes += weight.bytes;
    change_live_bytes(account, weight.bytes);
    int64_t live = RELAXED(whole->live_bytes) + account->unshared_bytes;
    if (live > RELAXED(whole->peak_bytes)) {
        atomic_store_explicit(&whole->peak_bytes, live, memory_order_relaxed);
        atomic_store_explicit(&whole->peak, time, memory_order_relaxed);
        save_balance(totals, time);
    }
}

void account_free(struct account *account, const struct block *block, uint64_t time)
{
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, time);
    uint64_t age = block_age(block, time);
    totals->freed_allocations += weight.allocations;
    totals->freed_bytes += weight.bytes;
    totals->lifetimes += (double)(int64_t)age * (double)weight.allocations;
    totals->longest_lifetime = age > totals->longest_lifetime ? age : totals->longest_lifetime;
    change_live_bytes(account, -weight.bytes);
}

void account_abandon(struct account *account, const struct block *block)
{
    change_live_bytes(account, -weight_of(block).bytes);
}

static bool was_live_at_peak(const struct block *block, const struct heap_totals *totals)
{
    return block_age(block, totals->last) + (1 << BIRTH_SHIFT) > totals->last - totals->peak;
}

static int64_t count_untouched(uintptr_t start, uintptr_t end)
{
    int64_t untouched = 0;
    uint8_t is_resident[1024];
    for (uintptr_t page = (start + PAGE_BYTES - 1) / PAGE_BYTES; page < end / PAGE_BYTES;
         page += sizeof is_resident) {
        size_t count = end / PAGE_BYTES - page;
        count = count < sizeof is_resident ? count : sizeof is_resident;
        if (SYSCALL(SYS_mincore, page * PAGE_BYTES, count * PAGE_BYTES, is_resident) != 0)
            break;
        for (size_t i = 0; i < count; i++)
            untouched += is_resident[i] & 1 ? 0 : PAGE_BYTES;
    }
    return untouched;
}

void account_measure(struct account *account, struct block *block, enum measuring when)
{
    if (block->size < SMALLEST_MEASURED || block->is_measured != (when == END_CALLED_OFF))
        return;
    block->is_measured = when != END_CALLED_OFF;
    int64_t untouched = count_untouched(block->address, (uintptr_t)block->address + block->size);
    if (!untouched)
        return;
    untouched = (int64_t)((double)untouched / block->size * (double)weight_of(block).bytes);
    untouched = when == END_CALLED_OFF ? -untouched : untouched;
    struct heap_totals *totals = totals_for(account, block, ticks());
    totals->untouched_at_peak += was_live_at_peak(block, totals) ? untouched : 0;
    totals->untouched_at_end += when == AT_FREE ? 0 : untouched;
}

static void correct(struct account *account, const struct block *block, int sign)
{
    /* Dated to the allocation, so that it lands in the same slice. */
    uint64_t time = ticks();
    struct weight weight = weight_of(block);
    struct heap_totals *totals = totals_for(account, block, time - block_age(block, time));
    totals->allocations += sign * weight.allocations;
    totals->bytes += sign * weight.bytes;
    totals->bytes_at_peak += totals->peak >= totals->last ? sign * weight.bytes : 0;
}

void account_move(struct account *account, struct block *block, uint32_t site)
{
    correct(account, block, -1);
    block->site = site & ((1 << SITE_BITS) - 1);
    correct(account, block, 1);
}
