#include "methods/heap/heap.h"

#include "agent/capture/python.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "methods/heap/mappings.h"
#include "methods/heap/types.h"

THREAD_LOCAL struct heap_thread heap_thread;
_Atomic uint16_t heap_filter[1 << FILTER_BITS];
uintptr_t heap_filter_mask;
void (*heap_when_python_idles)(void);

static THREAD_LOCAL struct {
    struct account *account;
    uint32_t process;
    int pid;
    uint32_t thread;       /* outlasts this_thread, since destructors run after the agent's */
    uint64_t after_sample; /* the rest of the stretch in which the next sample lies */
    uint64_t random;
} own;

static bool is_ready;
static uint32_t first_thread;
static _Atomic bool has_ended;

void heap_begin_process(void)
{
    ledgers_begin_process();
    is_ready = blocks_create() && accounts_create() && mappings_create();
    first_thread = 0;
    has_ended = false;
    own.random = 0;
    heap_thread.until_sample = 0;
    if (is_ready && settings.sample_bytes)
        heap_filter_mask = COUNT_OF(heap_filter) - 1;
    else
        heap_filter[0] = is_ready;
}

HOT struct account *borrow_account(void)
{
    if (!is_ready || !is_recording() || spool_is_closed() || !method_is_on(METHOD_MEMORY))
        return NULL;
    if (__builtin_expect(own.account && own.process == process_id(), 1))
        return own.account;
    if (own.account && own.pid == process->pid) /* of an earlier recording */
        account_release(own.account);
    own.pid = process->pid;
    (void)thread_is_recorded();
    struct account *account = account_take();
    own.thread = this_thread ? this_thread->id : own.process == process_id() ? own.thread : 0;
    first_thread = first_thread ? first_thread : own.thread;
    own.thread = own.thread ? own.thread : first_thread;
    own.process = process_id();
    own.account = this_thread && own.thread == this_thread->id ? account : NULL;
    return account;
}

HOT uint32_t own_context(const struct account *account)
{
    return account == own.account && this_thread ? this_thread->context : own.thread;
}

/* A thread that is not followed only borrows its account. */
HOT void return_account(struct account *account, uint64_t start)
{
    if (__builtin_expect(account != own.account, 0))
        account_release(account);
    if (methods_want.discounts)
        methods_discount(start);
}

HOT void check_newest_object(struct account *account)
{
    if (!account->newest_object)
        return;
    struct shard *shard = shard_lock(account->newest_object);
    struct block *block = shard_find(shard, account->newest_object);
    /* Another thread may have freed it, and been given the address. */
    if (block && block->context == account->newest_context)
        types_check(account, block);
    lock_release(&shard->lock);
    account->newest_object = 0;
}

/* One sample falls at random in each stretch of `sample_bytes`, so every byte has the same chance.
 * Returns how many fell in the block; 0 for one so large that it is counted exactly; or -1. */
static int count_hits(size_t size)
{
    int64_t stretch = (int64_t)settings.sample_bytes, length = (int64_t)(size + !size);
    if (length >= 2 * stretch) {
        heap_thread.until_sample += length;
        return 0;
    }
    int hits = own.random ? 0 : -1; /* A new thread has yet to draw its first sample. */
    if (!own.random) {
        own.random = mix(ticks() ^ (uintptr_t)&own) | 1;
        own.after_sample = 0;
    }
    for (; heap_thread.until_sample < 0; hits++) {
        uint64_t place = mix(own.random += 2) % (uint64_t)stretch;
        heap_thread.until_sample += (int64_t)(own.after_sample + place);
        own.after_sample = (uint64_t)stretch - place;
    }
    return hits > 0 ? hits : -1;
}

/* The end is just before the interpreter shuts down, so what it does then is left out. Afterwards,
 * a program that embeds it goes on. */
HOT bool is_shutting_down(void)
{
    const struct interpreter *python = own_python;
    return __builtin_expect(python && python_finalizer(python), 0) &&
           *(uintptr_t *)(python->runtime + python->at.runtime_interpreters);
}

/* A block that has been measured as live at the end stays so, whatever destructors free later. */
HOT bool outlives_free(const struct block *block)
{
    return is_shutting_down() || (block->size >= SMALLEST_MEASURED && has_ended);
}

HOT void end_block(struct account *account, const struct block *block, uint64_t time)
{
    if (!outlives_free(block))
        account_free(account, block, time);
}

HOT void insert(struct account *account, const struct block *block, uint64_t time, bool is_new)
{
    struct shard *shard = shard_lock(block->address);
    if (shard_make_room(shard)) {
        struct block *slot = shard_slot(shard, block->address);
        if (slot->address) { /* It was freed by a function that has no hook. */
            account_free(account, slot, time);
        } else {
            shard->count++;
            if (heap_filter_mask)
                ++*heap_filter_for(block->address);
        }
        *slot = *block;
        if (is_new)
            account_allocate(account, block, time);
    }
    lock_release(&shard->lock);
}

/* Hooks cannot come off malloc, but they can be left with next to nothing to do. */
static void go_idle(enum allocator allocator)
{
    enum { UNTIL_NEXT_LOOK = 1 << 20 };
    heap_thread.until_sample = UNTIL_NEXT_LOOK;
    heap_filter_mask = 0;
    heap_filter[0] = 0;
    if (allocator == BY_PYMEM || allocator == BY_PYOBJECT)
        heap_when_python_idles();
}

void heap_record_allocation(void *address, size_t size, enum allocator allocator,
                            const struct frame_link *frame)
{
    int hits = 0;
    if (heap_filter_mask)
        hits = count_hits(size);
    else
        heap_thread.until_sample = 0;
    struct account *account =
        hits < 0 || size >> SIZE_BITS || !is_ready || is_paused() ? NULL : borrow_account();
    if (!account && hits >= 0 && process_is_done_recording())
        go_idle(allocator);
    if (!account)
        return;
    uint64_t start = methods_want.discounts ? ticks() : 0;
    uint32_t site = is_shutting_down() ? 0 : site_here(allocator, frame);
    if (site && allocator == BY_PYOBJECT) {
        check_newest_object(account);
        uint32_t expected = site_at(site)->expected;
        /* Without a fingerprint, objects and other blocks share a site. */
        if (expected || site_at(site)->misses < MOST_MISSES || !site_at(site)->origin)
            account->newest_object = (uintptr_t)address;
        account->newest_context = own_context(account);
        account->newest_site = site;
        site = expected ? expected : site;
    }
    if (site) {
        uint64_t time = account_birth_time();
        const struct block block = new_block(address, size, site, own_context(account), hits, time);
        insert(account, &block, time, true);
    }
    return_account(account, start);
}

HOT bool withdraw(struct account *account, uintptr_t address, struct block *block)
{
    struct shard *shard = shard_lock(address);
    struct block *slot = shard_find(shard, address);
    if (slot) {
        if (account->newest_object == address) {
            types_check(account, slot);
            account->newest_object = 0;
        }
        *block = *slot;
        shard_remove(shard, slot);
        if (heap_filter_mask)
            --*heap_filter_for(address);
    }
    lock_release(&shard->lock);
    if (slot && block->size >= SMALLEST_MEASURED)
        account_measure(account, block, outlives_free(block) ? AT_END : AT_FREE);
    return slot != NULL;
}

void heap_record_free(void *address)
{
    if (!address || heap_thread.is_inside)
        return;
    heap_thread.is_inside = true;
    struct account *account = borrow_account();
    if (account) {
        struct block block;
        uint64_t time = ticks();
        if (withdraw(account, (uintptr_t)address, &block))
            end_block(account, &block, time);
        return_account(account, time);
    }
    heap_thread.is_inside = false;
}

bool heap_withdraw(void *address, struct block *block)
{
    struct account *account = borrow_account();
    if (!account)
        return false;
    uint64_t time = ticks();
    bool is_withdrawn = withdraw(account, (uintptr_t)address, block);
    return_account(account, time);
    return is_withdrawn;
}

void heap_settle(const struct block *block, bool is_freed)
{
    struct account *account = borrow_account();
    if (!account)
        return;
    uint64_t time = ticks();
    if (is_freed)
        end_block(account, block, time);
    else
        insert(account, block, time, false);
    return_account(account, time);
}

/* Runs a statement with `account` and `time`, unless this thread is inside an allocator. */
#define OUTSIDE_ALLOCATORS(statement) \
    do { \
        if (heap_thread.is_inside) \
            break; \
        heap_thread.is_inside = true; \
        struct account *account = borrow_account(); \
        uint64_t time = ticks(); \
        if (account) { \
            statement; \
            return_account(account, time); \
        } \
        heap_thread.is_inside = false; \
    } while (0)

static void take_back(struct account *account, void *address)
{
    struct block block;
    if (withdraw(account, (uintptr_t)address, &block))
        account_take_back(account, &block);
}

void heap_disown(void *address)
{
    if (heap_may_hold(address))
        OUTSIDE_ALLOCATORS(take_back(account, address));
}

static void add_mapping(struct account *account, void *address, size_t size, uint32_t site)
{
    uint64_t time = account_birth_time();
    const struct block block = new_block(address, size, site, own_context(account), 0, time);
    if (site && !(size >> SIZE_BITS))
        mappings_add(account, &block, time);
}

void heap_record_mapping(void *address, size_t size, enum allocator allocator,
                         const struct frame_link *frame)
{
    if (is_ready && !is_paused() && !is_shutting_down())
        OUTSIDE_ALLOCATORS(add_mapping(account, address, size, site_here(allocator, frame)));
}

static void end_mapping(struct account *account, struct block *part)
{
    account_measure(account, part, outlives_free(part) ? AT_END : AT_FREE);
    end_block(account, part, ticks());
}

bool heap_record_unmapping(void *address, size_t size)
{
    bool is_found = false;
    OUTSIDE_ALLOCATORS(is_found = mappings_remove(account, (uintptr_t)address, size, end_mapping));
    return is_found;
}

static void measure_all(struct account *account, enum measuring when)
{
    has_ended = when == AT_END;
    check_newest_object(account);
    for (struct shard *shard = shards; shard < shards + (1 << SHARD_BITS); shard++) {
        lock_take(&shard->lock);
        for (size_t i = 0; i < shard->capacity; i++)
            if (shard->blocks[i].size >= SMALLEST_MEASURED)
                account_measure(account, &shard->blocks[i], when);
        lock_release(&shard->lock);
    }
    mappings_measure(account, when);
    record_ticks();
}

void heap_end_process(void)
{
    OUTSIDE_ALLOCATORS(measure_all(account, AT_END));
}

void heap_continue_process(void)
{
    OUTSIDE_ALLOCATORS(measure_all(account, END_CALLED_OFF));
}

void heap_end_thread(void)
{
    if (!own.account || own.process != process_id())
        return;
    OUTSIDE_ALLOCATORS(check_newest_object(account));
    account_release(own.account);
    own.account = NULL;
}
