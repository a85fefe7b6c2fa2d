#include "methods/heap/heap.h"

#include "agent/capture/python.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "base/forgettable.h"
#include "base/text.h"
#include "methods/heap/census.h"
#include "methods/heap/clock.h"
#include "methods/heap/growth.h"
#include "methods/heap/mappings.h"
#include "methods/heap/owners.h"
#include "methods/heap/tables.h"
#include "methods/heap/touched.h"

#include <fcntl.h>

THREAD_LOCAL struct heap_thread heap_thread;
_Atomic uint16_t heap_filter[1 << FILTER_BITS];
FORGETTABLE(heap_filter);
uintptr_t heap_filter_mask;
void (*heap_when_python_idles)(void);

static THREAD_LOCAL struct {
    struct account *account;
    uint32_t process;
    int pid;
    uint32_t thread;       /* outlasts this_thread, since destructors run after the agent's */
    uint64_t after_sample; /* the rest of the stretch in which the next sample lies */
    uint64_t random;
    struct event_clock clock;
    struct {
        uintptr_t address; /* 0 once its type is checked */
        uint64_t birth;
        struct way way;
    } newest_object;
} own;

enum { SMALLEST_SOUGHT_IN_C = 1024 };

static bool is_ready, is_python_itself;
static uint32_t first_thread;
static _Atomic bool has_ended, has_growth_ended;

static bool is_program_named_python(void)
{
    char path[PATH_MAX] = "";
    SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    return strrchr(path, '/') && starts_with(strrchr(path, '/'), "/python");
}

void heap_begin_process(void)
{
    is_python_itself = is_program_named_python();
    ledgers_begin_process();
    tables_begin_process();
    is_ready = blocks_create() && accounts_create() && mappings_create();
    if (is_ready)
        growth_begin_process();
    first_thread = 0;
    has_ended = has_growth_ended = false;
    own.random = 0;
    heap_thread.until_sample = 0;
    if (is_ready && settings.sample_bytes)
        heap_filter_mask = COUNT_OF(heap_filter) - 1;
    else
        heap_filter[0] = is_ready;
}

__attribute__((noinline)) static struct account *take_account(void)
{
    if (own.account && own.pid == process->pid) /* of an earlier recording */
        account_release(own.account);
    own.pid = process->pid;
    own.newest_object.address = 0;
    (void)thread_is_recorded();
    struct account *account = account_take(&heap_thread.is_inside);
    own.thread = this_thread ? this_thread->id : own.process == process_id() ? own.thread : 0;
    first_thread = first_thread ? first_thread : own.thread;
    own.thread = own.thread ? own.thread : first_thread;
    own.process = process_id();
    own.account = this_thread && own.thread == this_thread->id ? account : NULL;
    /* Until now, nobody could tell that this thread was about to use the tables. */
    if (account && !is_ready && !own.account)
        account_release(account);
    return is_ready ? account : NULL;
}

HOT struct account *borrow_account(void)
{
    if (!is_ready || !is_recording() || spool_is_closed() || !method_is_on(METHOD_MEMORY))
        return NULL;
    return __builtin_expect(own.account && own.process == process_id(), 1) ? own.account
                                                                           : take_account();
}

HOT uint32_t own_context(const struct account *account)
{
    return account == own.account && this_thread ? this_thread->context : own.thread;
}

/* For return_account. */
HOT uint64_t start_of_work(void)
{
    return __builtin_expect(methods_want.discounts, 0) ? ticks() : 0;
}

/* A thread that is not followed only borrows its account. */
HOT void return_account(struct account *account, uint64_t start)
{
    if (__builtin_expect(account != own.account, 0))
        account_release(account);
    if (methods_want.discounts)
        methods_discount(start);
}

HOT bool is_pythons(enum allocator allocator)
{
    return allocator == BY_PYMEM || allocator == BY_PYOBJECT;
}

/* The caller holds the block that has the newest object's address. */
HOT void check_type(struct account *account, const struct hold *hold, struct block *block)
{
    own.newest_object.address = 0;
    /* Another thread may have freed it, and been given the address. */
    if (__builtin_expect(types_is_as_guessed(block), 1) || block->birth != own.newest_object.birth)
        return;
    struct block moved = *block; /* A copy lets the block stay in registers. */
    types_identify(account, &moved, own.newest_object.way);
    block->site = moved.site;
    hold_write(hold, block);
}

HOT void check_newest_object(struct account *account)
{
    struct hold hold;
    struct block block;
    if (own.newest_object.address && blocks_hold(own.newest_object.address, true, &hold, &block)) {
        check_type(account, &hold, &block);
        hold_release(&hold);
    }
    own.newest_object.address = 0;
}

HOT void look_for_owner(struct account *account, uintptr_t new_block)
{
    if (__builtin_expect(account->search.buffer != 0, 0) && this_thread)
        owners_look(&account->search, account, new_block);
}

HOT bool is_worth_seeking(size_t size, struct way way)
{
    union lesson lesson = origin_lesson(way.origin);
    /* C++ has many origins, and few have Python owners. */
    return lesson.model || size >= SMALLEST_MEASURED ||
           (lesson.failures < MOST_FAILURES &&
            (is_pythons(way.allocator) || size >= SMALLEST_SOUGHT_IN_C));
}

/* For a block that has only its allocator's name. Returns whether to check it for an object. */
__attribute__((noinline)) static bool seek_type(struct account *account, struct block *block,
                                                struct way way)
{
    if (!way.key)
        return way.allocator == BY_PYOBJECT;
    union lesson lesson = origin_lesson(way.origin);
    uint32_t site = lesson.model ? site_like(site_at(block->site)->stack, lesson.model) : 0;
    if (site) {
        way_learn(way, block->site = site);
        return site_at(site)->is_object;
    }
    /* A search under way gives way only to a large block's. */
    if (!account->search.buffer || block->size >= SMALLEST_SOUGHT_IN_C)
        owners_begin_search(&account->search, block, way);
    return way.allocator == BY_PYOBJECT;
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
           (is_python_itself || *(uintptr_t *)(python->runtime + python->at.runtime_interpreters));
}

/* At the first event of the interpreter's shutdown, or else at the process's end. */
__attribute__((noinline)) static void end_growth(const struct frame_link *frame)
{
    if (!has_growth_ended && !atomic_exchange(&has_growth_ended, true))
        growth_end_process(frame);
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

__attribute__((noinline)) static void end_stale_block(struct account *account, struct block stale,
                                                      uint64_t time)
{
    account_free(account, &stale, time);
}

HOT void insert(struct account *account, const struct block *block, bool may_be_small,
                uint64_t time, bool is_new)
{
    struct hold hold;
    struct block stale;
    if (!blocks_add(block, may_be_small, &hold, &stale))
        return;
    if (stale.site)
        end_stale_block(account, stale, time);
    else if (heap_filter_mask)
        ++*heap_filter_for(block->address);
    if (is_new)
        account_allocate(account, block, time);
    hold_release(&hold);
}

/* Hooks cannot come off malloc, but they can be left with next to nothing to do. */
static void go_idle(enum allocator allocator)
{
    enum { UNTIL_NEXT_LOOK = 1 << 20 };
    heap_thread.until_sample = process_terms ? 0 : UNTIL_NEXT_LOOK; /* Another attach may come. */
    heap_filter_mask = 0;
    heap_filter[0] = 0;
    if (is_pythons(allocator))
        heap_when_python_idles();
}

HOT uint64_t birth_time(struct glance glance, size_t size)
{
    if (!glance.is_from_interpreter || size > LARGEST_SMALL_BLOCK)
        return clock_exact(&own.clock);
    uint64_t just_read = this_thread->python_trail.updated_at;
    return just_read ? (own.clock.time = just_read) : clock_rough(&own.clock);
}

HOT void add_block(struct account *account, struct block block, struct way way, uint64_t time)
{
    if (way.allocator == BY_PYOBJECT)
        check_newest_object(account);
    look_for_owner(account, block.address);
    const struct site *site = site_at(block.site);
    bool may_be_object = site->is_object;
    if (site_is_untyped(site) && own_python && is_worth_seeking(block.size, way)) {
        struct block typed = block;
        may_be_object = seek_type(account, &typed, way);
        block.site = typed.site;
    }
    if (may_be_object) {
        own.newest_object.address = block.address;
        own.newest_object.birth = block.birth;
        own.newest_object.way.key = way.key;
        own.newest_object.way.origin = way.origin;
        own.newest_object.way.allocator = way.allocator;
    }
    insert(account, &block, is_pythons(way.allocator), time, true);
    if (__builtin_expect(block.size >= SMALLEST_MEASURED, 0))
        touched_forget(block.address, block.size);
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
    if (__builtin_expect(!account, 0)) {
        if (hits >= 0 && process_is_done_recording())
            go_idle(allocator);
        return;
    }
    uint64_t start = start_of_work();
    const struct glance glance = is_shutting_down() ? (struct glance){0} : glance_here(frame);
    const struct way way = way_of(glance, allocator);
    uint32_t site = !way.key && is_shutting_down() ? 0 : site_for(way, glance, frame);
    if (site) {
        uint64_t time = account_birth_time(birth_time(glance, size));
        const struct block block = new_block(address, size, site, own_context(account), hits, time);
        add_block(account, block, way, time);
        growth_mind_gap(frame, own.clock.time);
        growth_note_block(&block);
    }
    return_account(account, start);
}

/* The figures are read while the block still counts as live. */
__attribute__((noinline)) static void prepare_for_release(struct block block,
                                                          const struct frame_link *frame)
{
    enum { CHUNK_HEADER = 16 };
    if (is_shutting_down())
        return;
    growth_before_release(block.size, frame);
    /* So placed, it has a mapping to itself, which malloc takes away without passing a hook. */
    if (block.address % page_bytes() == CHUNK_HEADER)
        census_forget_pages(block.address, block.size);
    else if (block.size >= SMALLEST_MEASURED)
        census_forget_absent_pages(block.address, block.size);
}

HOT bool withdraw(struct account *account, uintptr_t address, bool may_be_small,
                  struct block *block, const struct frame_link *frame)
{
    look_for_owner(account, 0);
    struct hold hold;
    if (!blocks_hold(address, may_be_small, &hold, block))
        return false;
    if (own.newest_object.address == address)
        check_type(account, &hold, block);
    if (__builtin_expect(block->size >= SMALLEST_WATCHED, 0)) {
        hold_release(&hold);
        prepare_for_release(*block, frame);
        if (!blocks_hold(address, false, &hold, block))
            return false;
    }
    hold_remove(&hold);
    if (heap_filter_mask)
        --*heap_filter_for(address);
    hold_release(&hold);
    if (__builtin_expect(block->size >= SMALLEST_MEASURED, 0)) {
        struct block measured = *block;
        account_measure(account, &measured, outlives_free(block) ? AT_END : AT_FREE);
        block->is_measured = measured.is_measured;
    }
    return true;
}

/* Before a block leaves the table, by a free or a reallocation. Returns the time. */
HOT uint64_t before_leaving(uintptr_t address, enum allocator allocator,
                            const struct frame_link *frame)
{
    const struct pool *pool = is_pythons(allocator) ? pool_find(address) : NULL;
    bool is_small = pool && pool->count;
    uint64_t time = is_small ? clock_rough(&own.clock) : clock_exact(&own.clock);
    if (is_shutting_down())
        end_growth(frame);
    else
        growth_mind_gap(frame, time);
    return time;
}

void heap_record_free(void *address, enum allocator allocator)
{
    struct account *account = address ? borrow_account() : NULL;
    if (!account)
        return;
    struct block block;
    uint64_t start = start_of_work();
    uint64_t time = before_leaving((uintptr_t)address, allocator, THIS_FRAME);
    if (withdraw(account, (uintptr_t)address, is_pythons(allocator), &block, THIS_FRAME))
        end_block(account, &block, time);
    return_account(account, start);
}

bool heap_withdraw(void *address, enum allocator allocator, struct block *block)
{
    struct account *account = borrow_account();
    if (!account)
        return false;
    uint64_t start = start_of_work();
    before_leaving((uintptr_t)address, allocator, THIS_FRAME);
    bool is_withdrawn =
        withdraw(account, (uintptr_t)address, is_pythons(allocator), block, THIS_FRAME);
    return_account(account, start);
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
        insert(account, block, false, time, false);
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
    if (withdraw(account, (uintptr_t)address, true, &block, THIS_FRAME))
        account_take_back(account, &block);
}

void heap_disown(void *address)
{
    if (heap_may_hold(address))
        OUTSIDE_ALLOCATORS(take_back(account, address));
}

static void add_mapping(struct account *account, void *address, size_t size,
                        enum allocator allocator, const struct frame_link *frame)
{
    uint32_t site = site_of(site_stack_here(frame), allocator, false);
    uint64_t time = account_birth_time(clock_exact(&own.clock));
    const struct block block = new_block(address, size, site, own_context(account), 0, time);
    if (site && !(size >> SIZE_BITS))
        mappings_add(account, &block, time);
    growth_mind_gap(frame, own.clock.time);
}

void heap_record_mapping(void *address, size_t size, enum allocator allocator,
                         const struct frame_link *frame)
{
    if (is_ready && !is_paused() && !is_shutting_down())
        OUTSIDE_ALLOCATORS(add_mapping(account, address, size, allocator, frame));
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

struct measurement {
    struct account *account;
    enum measuring when;
};

static void measure(struct block *block, void *argument)
{
    const struct measurement *measurement = argument;
    account_measure(measurement->account, block, measurement->when);
}

static void settle_types(struct account *account)
{
    check_newest_object(account);
    look_for_owner(account, 0);
}

static void measure_all(struct account *account, enum measuring when)
{
    has_ended = when == AT_END;
    settle_types(account);
    struct measurement measurement = {.account = account, .when = when};
    wide_blocks_update(SMALLEST_MEASURED, measure, &measurement);
    mappings_update(measure, &measurement);
    record_ticks();
}

static bool is_following_growth(void)
{
    return is_ready && is_recording() && !spool_is_closed() && method_is_on(METHOD_MEMORY) &&
           !has_growth_ended;
}

void heap_note_sample(uint64_t stack, uint32_t context)
{
    /* Inside an allocator it may hold a lock, and an event follows that will read the figures. */
    if (!heap_thread.is_inside && is_following_growth() && !is_shutting_down())
        growth_note_sample(stack, context);
}

void heap_before_release(void *start, size_t size, const struct frame_link *frame)
{
    if (!is_following_growth() || is_shutting_down())
        return;
    bool was_inside = heap_thread.is_inside;
    heap_thread.is_inside = true;
    growth_before_release(size, was_inside ? NULL : frame);
    census_forget_pages((uintptr_t)start, size);
    heap_thread.is_inside = was_inside;
}

void heap_after_release(const struct frame_link *frame)
{
    if (growth_thread.is_watching && is_following_growth())
        OUTSIDE_ALLOCATORS(growth_mind_gap(frame, time));
}

void heap_end_process(void)
{
    OUTSIDE_ALLOCATORS(end_growth(THIS_FRAME); measure_all(account, AT_END));
}

void heap_continue_process(void)
{
    has_growth_ended = false;
    OUTSIDE_ALLOCATORS(measure_all(account, END_CALLED_OFF));
}

void heap_note_mark(void)
{
    OUTSIDE_ALLOCATORS(accounts_cut(); clock_exact(&own.clock));
}

void heap_forget_recording(void)
{
    heap_filter_mask = 0;
    is_ready = false;
    if (!growth_hold()) /* A census reads the tables too. */
        return;
    if (accounts_rest()) {
        blocks_forget();
        sites_forget();
    }
    growth_release();
}

void heap_begin_thread(void)
{
    if (process_terms && !heap_filter_mask) /* An earlier attach may have sampled. */
        heap_thread.until_sample = 0;
    if (is_following_growth())
        growth_begin_thread();
}

void heap_end_thread(void)
{
    if (is_following_growth() && !process_is_confined && this_thread)
        OUTSIDE_ALLOCATORS(growth_settle(THIS_FRAME));
    if (!own.account || own.pid != process->pid)
        return;
    OUTSIDE_ALLOCATORS(settle_types(account));
    account_release(own.account);
    own.account = NULL;
}
