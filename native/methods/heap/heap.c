#include "methods/heap/heap.h"

#include "agent/capture/python.h"
#include "agent/methods.h"
#include "agent/pause.h"
#include "base/text.h"
#include "methods/heap/census.h"
#include "methods/heap/clock.h"
#include "methods/heap/growth.h"
#include "methods/heap/imports.h"
#include "methods/heap/mappings.h"
#include "methods/heap/owners.h"
#include "methods/heap/tables.h"
#include "methods/heap/touched.h"

#include <fcntl.h>

THREAD_LOCAL struct heap_thread heap_thread;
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
        /* For a small one, so that the check needs no search. Otherwise the guess has no type. */
        struct type_guess guess;
        struct pool *pool;
        const struct small_slot *slot;
        uint64_t slot_word;
    } newest_object;
    /* The process's epoch, if every block was to be counted in the thread's own account then. */
    uint32_t usual_epoch;
} own;

enum { SMALLEST_SOUGHT_IN_C = 1024 };

static _Atomic bool is_ready; /* It publishes the tables to hooks that are running already. */
static bool is_python_itself;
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
    is_ready = blocks_create() && accounts_create() && mappings_create() && changes_create() &&
               (!settings.sample_bytes || filter_begin());
    if (is_ready)
        growth_begin_process();
    first_thread = 0;
    has_ended = has_growth_ended = false;
    own.random = own.usual_epoch = 0;
    heap_thread.until_sample = 0;
    if (!is_ready || !settings.sample_bytes)
        filter_pass_all(is_ready);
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

/* Stands for all the tests that a call of an allocator would otherwise make. */
HOT bool is_as_usual(void)
{
    uint32_t epoch = own.usual_epoch;
    const struct interpreter *python = own_python;
    return __builtin_expect(epoch && epoch == RELAXED(process->epoch) && !spool_is_closed() &&
                                is_ready && this_thread && !(python && python_finalizer(python)),
                            1);
}

/* For an allocation that was not as usual, so that the next may be. */
static void see_if_usual(struct account *account)
{
    uint32_t epoch = process->epoch; /* First, since it changes after what it stands for. */
    if (heap_filter_mask || account != own.account || !this_thread || is_paused() ||
        this_thread->is_walking || (own_python && python_finalizer(own_python)))
        return;
    own.usual_epoch = epoch;
    importing.frame = 0;
    python_trail_see_every_allocation(&this_thread->python_trail, epoch);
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

/* The caller holds the block that has the newest object's address. */
HOT void check_type(struct account *account, const struct hold *hold, struct block *block)
{
    own.newest_object.address = 0;
    /* Another thread may have freed it, and been given the address. */
    if (__builtin_expect(types_is_as_guessed(types_guess(block)), 1) ||
        block->birth != own.newest_object.birth)
        return;
    struct block moved = block_copy(block);
    types_identify(account, &moved, own.newest_object.way);
    block->site = moved.site;
    hold_write(hold, block);
}

__attribute__((noinline)) static void find_and_check_newest_object(struct account *account)
{
    struct hold hold;
    struct block block;
    if (blocks_hold(own.newest_object.address, true, &hold, &block)) {
        check_type(account, &hold, &block);
        hold_release(&hold);
    }
    own.newest_object.address = 0;
}

HOT bool is_newest_object_as_guessed(void)
{
    if (!own.newest_object.guess.type)
        return false;
    struct pool *pool = own.newest_object.pool;
    const struct small_slot *slot = own.newest_object.slot;
    lock_take(&pool->lock);
    /* If another thread has freed it, its pages may be gone. */
    bool is_as_guessed = slot->site_size_and_context == own.newest_object.slot_word &&
                         slot->birth_low == (uint32_t)own.newest_object.birth &&
                         types_is_as_guessed(own.newest_object.guess);
    lock_release(&pool->lock);
    return is_as_guessed;
}

HOT void check_newest_object(struct account *account)
{
    if (own.newest_object.address && __builtin_expect(!is_newest_object_as_guessed(), 0))
        find_and_check_newest_object(account);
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
        end_stale_block(account, block_copy(&stale), time);
    else if (heap_filter_mask)
        filter_count(block->address, 1);
    if (is_new)
        account_allocate(account, block, time);
    hold_release(&hold);
}

/* Hooks cannot come off malloc, but they can be left with next to nothing to do. */
static void go_idle(enum allocator allocator)
{
    enum { UNTIL_NEXT_LOOK = 1 << 20 };
    heap_thread.until_sample = process_terms ? 0 : UNTIL_NEXT_LOOK; /* Another attach may come. */
    filter_pass_all(false);
    if (is_pythons(allocator))
        heap_when_python_idles();
}

HOT void set_newest_object(const struct block *block, struct way way)
{
    own.newest_object.address = block->address;
    own.newest_object.birth = block->birth;
    own.newest_object.way.key = way.key;
    own.newest_object.way.origin = way.origin;
    own.newest_object.way.allocator = way.allocator;
    own.newest_object.guess.type = 0;
}

HOT bool must_seek_type(const struct block *block, struct way way)
{
    return site_is_untyped(site_at(block->site)) && own_python &&
           is_worth_seeking(block->size, way);
}

__attribute__((noinline)) static void add_any_block(struct account *account, void *address,
                                                    size_t size, uint32_t site, int hits,
                                                    struct way way, uint64_t time)
{
    struct block block = new_block(address, size, site, own_context(account), hits, time);
    look_for_owner(account, block.address);
    bool may_be_object = site_at(site)->is_object;
    if (must_seek_type(&block, way)) {
        struct block typed = block_copy(&block);
        may_be_object = seek_type(account, &typed, way);
        block.site = typed.site;
    }
    if (may_be_object)
        set_newest_object(&block, way);
    insert(account, &block, is_pythons(way.allocator), time, true);
    if (__builtin_expect(block.size >= SMALLEST_MEASURED, 0))
        touched_forget(block.address, block.size);
}

/* The same for nearly all of Python's blocks, which need little of that. False for any other. */
HOT bool add_plain_block(struct account *account, const struct block *block, struct way way,
                         uint64_t time)
{
    struct hold hold;
    if (block->size > LARGEST_SMALL_BLOCK || !is_pythons(way.allocator) || account->search.buffer ||
        must_seek_type(block, way) || !hold_small_place(block, &hold))
        return false;
    if (__builtin_expect(hold.small->site_size_and_context != 0, 0)) {
        hold_release(&hold);
        return false;
    }
    hold.pool->count++;
    small_slot_write(hold.small, block);
    if (site_at(block->site)->is_object) {
        set_newest_object(block, way);
        own.newest_object.guess = types_guess(block);
        own.newest_object.pool = hold.pool;
        own.newest_object.slot = hold.small;
        own.newest_object.slot_word = hold.small->site_size_and_context;
    }
    account_allocate(account, block, time);
    lock_release(&hold.pool->lock);
    return true;
}

/* What a hook knows of a new block. */
struct arrival {
    void *address;
    size_t size;
    int hits;
    const struct frame_link *frame;
};

HOT void add_block(struct account *account, struct arrival new, struct way way, uint32_t site,
                   uint64_t now, bool is_usual)
{
    uint64_t time = account_birth_time(now);
    uint32_t context = is_usual ? this_thread->context : own_context(account);
    const struct block block = new_block(new.address, new.size, site, context, new.hits, time);
    if (way.allocator == BY_PYOBJECT)
        check_newest_object(account);
    if (!is_usual || __builtin_expect(!add_plain_block(account, &block, way, time), 0))
        add_any_block(account, new.address, new.size, site, new.hits, way, time);
    growth_mind_gap(new.frame, now, AT_ALLOCATION);
    growth_note_block(&block);
}

HOT uint64_t birth_time(struct glance glance, size_t size)
{
    if (!glance.is_from_interpreter || size > LARGEST_SMALL_BLOCK)
        return clock_exact(&own.clock);
    uint64_t just_read = this_thread->python_trail.updated_at;
    return just_read ? (own.clock.time = just_read) : clock_rough(&own.clock);
}

HOT void add_after_glance(struct account *account, struct arrival new, enum allocator allocator,
                          struct glance glance, bool is_usual)
{
    const struct way way = way_of(glance, allocator);
    uint32_t site = site_of_known_way(way);
    if (__builtin_expect(!site, 0) && !(site = site_of_new_way(way, glance, new.frame)))
        return;
    add_block(account, new, way, site, birth_time(glance, new.size), is_usual);
}

__attribute__((noinline)) static void
add_in_import(void *address, size_t size, enum allocator allocator, const struct frame_link *frame)
{
    const struct way way = imports_way(allocator, frame);
    uint32_t site = site_by_origin(way, importing.stack);
    if (!site)
        return;
    const struct arrival new = {.address = address, .size = size, .frame = frame};
    add_block(own.account, new, way, site, clock_rough(&own.clock), true);
}

__attribute__((noinline)) static void record_unusual_allocation(void *address, size_t size,
                                                                enum allocator allocator,
                                                                const struct frame_link *frame)
{
    own.usual_epoch = 0;
    int hits = heap_filter_mask ? count_hits(size) : 0;
    struct account *account =
        hits < 0 || size >> SIZE_BITS || !is_ready || is_paused() ? NULL : borrow_account();
    if (!account) {
        if (hits >= 0 && process_is_done_recording())
            go_idle(allocator);
        return;
    }
    uint64_t start = start_of_work();
    see_if_usual(account);
    const struct arrival new = {.address = address, .size = size, .hits = hits, .frame = frame};
    if (!is_shutting_down() && changes_catch_up())
        add_after_glance(account, new, allocator, sites_keep_fresh(glance_here(frame)), false);
    return_account(account, start);
}

void heap_record_allocation(void *address, size_t size, enum allocator allocator,
                            const struct frame_link *frame)
{
    if (!heap_filter_mask)
        heap_thread.until_sample = 0;
    if (!is_as_usual() || size >> SIZE_BITS) {
        record_unusual_allocation(address, size, allocator, frame);
        return;
    }
    uint64_t start = start_of_work();
    bool may_share_stack = size < SMALLEST_WITH_OWN_STACK;
    bool is_in_import = imports_goes_on() && may_share_stack;
    if (!is_in_import) {
        const struct glance glance = glance_here(frame);
        const struct arrival new = {.address = address, .size = size, .frame = frame};
        is_in_import = may_share_stack && glance.fingerprint && imports_notice(frame);
        if (!is_in_import)
            add_after_glance(own.account, new, allocator, glance, true);
    }
    if (is_in_import)
        add_in_import(address, size, allocator, frame);
    return_account(own.account, start);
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
        prepare_for_release(block_copy(block), frame);
        if (!blocks_hold(address, false, &hold, block))
            return false;
    }
    hold_remove(&hold);
    if (heap_filter_mask)
        filter_count(address, -1);
    hold_release(&hold);
    if (__builtin_expect(block->size >= SMALLEST_MEASURED, 0)) {
        struct block measured = block_copy(block);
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
        growth_mind_gap(frame, time, AT_RELEASE);
    return time;
}

/* As for add_plain_block. */
HOT bool free_plain_block(struct account *account, uintptr_t address,
                          const struct frame_link *frame)
{
    struct pool *pool = pool_find(address);
    if (!pool || !pool->count || account->search.buffer)
        return false;
    uint64_t time = clock_rough(&own.clock);
    growth_mind_gap(frame, time, AT_RELEASE);
    if (own.newest_object.address == address)
        check_newest_object(account);
    struct hold hold;
    struct block block;
    if (!blocks_hold_small(pool, address, &hold, &block))
        return false;
    hold_remove(&hold);
    hold_release(&hold);
    account_free(account, &block, time);
    return true;
}

__attribute__((noinline)) static void free_any_block(void *address, enum allocator allocator)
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

void heap_record_free(void *address, enum allocator allocator)
{
    if (!is_pythons(allocator) || !is_as_usual() || methods_want.discounts ||
        !free_plain_block(own.account, (uintptr_t)address, THIS_FRAME))
        free_any_block(address, allocator);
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
        flag_lower(&heap_thread.is_inside); \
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
    if (site && !(size >> SIZE_BITS) && changes_catch_up())
        mappings_add(account, &block, time);
    growth_mind_gap(frame, own.clock.time, AT_ALLOCATION);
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
    if (!was_inside)
        flag_lower(&heap_thread.is_inside);
}

void heap_after_release(const struct frame_link *frame)
{
    if (growth_thread.is_watching && is_following_growth())
        OUTSIDE_ALLOCATORS(growth_mind_gap(frame, time, AT_RELEASE));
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
    own.usual_epoch = 0;
}
