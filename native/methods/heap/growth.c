#include "methods/heap/growth.h"

#include "agent/capture/stack.h"
#include "agent/pause.h"
#include "methods/heap/census.h"
#include "methods/heap/residence.h"
#include "methods/heap/sites.h"
#include "methods/heap/tables.h"

#include <sys/resource.h>

enum { LONG_GAP = 100, GAP_AFTER_LARGE_BLOCK = 10 }; /* microseconds */
enum { FRESH_BYTES_FOR_A_READING = 128 << 10, FAULTS_FOR_A_READING = 16 };
enum { LARGE_RELEASE = 1 << 20, FEWEST_PAGES_IN_BULK = 256 };

THREAD_LOCAL struct growth_thread growth_thread;
uint64_t growth_long_gap;

/* Bytes that a block's stack is likely to touch, whichever stack is there when they are seen. */
struct claim {
    uint64_t stack;
    uint32_t context;
    int64_t bytes;
};

static THREAD_LOCAL struct {
    uint32_t process;
    int64_t faults;     /* that have been accounted for */
    int64_t waits;      /* until the last reading */
    struct claim fresh; /* the pages that small blocks have taken up */
    struct claim large; /* the block that it is filling, until its next event */
    struct claim room;  /* what that block has yet to get, until it is freed */
    size_t room_block_size;
    bool has_released;
} own;

/* Wiped on fork. */
static struct {
    brief_lock lock;
    struct residence last;
    int64_t faults;
    _Atomic int64_t released; /* since then, at most */
    /* Growth that no thread has taken yet: a page for each fault, and what came in huge pages. */
    int64_t by_page, in_bulk;
} *whole;

static int64_t faults_of(int who)
{
    struct rusage usage = {0};
    SYSCALL(SYS_getrusage, who, &usage);
    return usage.ru_minflt + usage.ru_majflt;
}

static int64_t programs_faults_here(void)
{
    return faults_of(RUSAGE_THREAD) - tables_own_faults();
}

static int64_t waits_here(void)
{
    struct rusage usage = {0};
    SYSCALL(SYS_getrusage, RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static int64_t least(int64_t one, int64_t other)
{
    return one < other ? one : other;
}

static int64_t not_negative(int64_t number)
{
    return number > 0 ? number : 0;
}

void growth_begin_thread(void)
{
    own = (__typeof__(own)){
        .process = process_id(), .faults = programs_faults_here(), .waits = waits_here()};
}

void growth_begin_process(void)
{
    growth_long_gap = LONG_GAP * ticks_per_microsecond;
    if (!whole && !(whole = allocate_pages_wiped_on_fork(sizeof *whole)))
        return;
    whole->last = residence_read();
    whole->faults = faults_of(RUSAGE_SELF);
    whole->released = whole->by_page = whole->in_bulk = 0;
    if (!whole->last.is_known)
        process_notice(NOTICE_NO_RESIDENCE);
    census_begin_process();
    growth_begin_thread();
}

/* Under the lock. */
static void read_process(void)
{
    /* Other threads go on. Faults are counted from before one reading until after the next, so that
     * none of their pages passes for a huge one. */
    int64_t released = atomic_exchange(&whole->released, 0), faults = faults_of(RUSAGE_SELF);
    const struct residence next = residence_read(), *last = &whole->last;
    if (!next.is_known)
        return;
    released += not_negative((int64_t)(last->heap_end - next.heap_end));
    int64_t faulted =
        not_negative((faults_of(RUSAGE_SELF) - whole->faults) * (int64_t)page_bytes() -
                     not_negative(next.agents - last->agents));
    /* Where pages went meanwhile, the faults tell how many came. Some of those are of files. */
    int64_t net = next.private - last->private;
    int64_t grown = not_negative(net + least(released, not_negative(faulted - net)));
    grown += not_negative(next.shared - last->shared);
    /* The kernel's count lags by some pages on each processor. */
    int64_t bulk =
        grown - faulted >= FEWEST_PAGES_IN_BULK * (int64_t)page_bytes() ? grown - faulted : 0;
    whole->by_page += grown - bulk;
    whole->in_bulk += bulk;
    whole->last = next;
    whole->faults = faults;
}

static void record(uint64_t stack, uint32_t context, int64_t bytes)
{
    if (bytes > 0 && !is_paused())
        record_all(&(struct resident_growth_record){.type = RECORD_RESIDENT_GROWTH,
                                                    .context = context,
                                                    .timestamp = (int64_t)now(),
                                                    .stack = stack,
                                                    .bytes = bytes},
                   1);
}

static void honour(struct claim *claim, int64_t *bytes)
{
    int64_t part = least(claim->bytes, *bytes);
    record(claim->stack, claim->context, part);
    claim->bytes -= part;
    *bytes -= part;
}

/* Then waits made the gap, not faults, and the stack at its end is only the first to allocate
 * afterwards. A buffer that fills by a page now and then is the likelier cause. */
static bool has_mostly_waited(int64_t faults)
{
    int64_t before = own.waits;
    own.waits = waits_here();
    return faults < FAULTS_FOR_A_READING * (own.waits - before);
}

struct occasion {
    int64_t least_faults;
    /* The thread was busy for long enough to have cleared a huge page. */
    bool may_be_bulk;
    bool is_after_gap;
    bool may_trust_frames;
    enum census_need census;
};

/* Returns the thread's share of the growth, less what its claims got. */
static int64_t take_share(struct occasion occasion)
{
    if (own.process != process_id())
        growth_begin_thread();
    if (!growth_thread.is_watching) {
        own.large.bytes = 0;
        own.has_released = false;
    }
    int64_t faults = not_negative(programs_faults_here() - own.faults), bytes = 0;
    bool must_read = own.has_released || residence_heap_end() < whole->last.heap_end ||
                     occasion.census != CENSUS_IF_MUCH_HIGHER;
    /* The holder may be the code that this handler interrupted. Faults keep until next time. */
    if ((faults >= occasion.least_faults || must_read) && whole->last.is_known &&
        !atomic_exchange(&whole->lock, true)) {
        read_process();
        bytes = least(whole->by_page, faults * (int64_t)page_bytes());
        whole->by_page -= bytes;
        if (occasion.may_be_bulk && faults) {
            bytes += whole->in_bulk;
            whole->in_bulk = 0;
        }
        census_consider(&whole->last, occasion.census);
        lock_release(&whole->lock);
        own.faults = programs_faults_here(); /* The reading's own faults bring it nothing. */
        own.has_released = false;
        own.room.bytes = not_negative(own.room.bytes - least(own.large.bytes, bytes));
        honour(&own.large, &bytes);
        honour(&own.fresh, &bytes);
        if (has_mostly_waited(faults) && occasion.is_after_gap)
            honour(&own.room, &bytes);
        own.fresh.bytes = least(own.fresh.bytes, (int64_t)page_bytes());
    }
    own.large.bytes = 0;
    return bytes;
}

static uint64_t stack_here(struct occasion occasion, const struct frame_link *frame)
{
    return occasion.may_trust_frames
               ? site_stack_here(frame)
               : capture_after_fingerprint(this_thread, 0, WITHOUT_INTERPRETER);
}

static void give_share_here(struct occasion occasion, const struct frame_link *frame)
{
    int64_t bytes =
        whole && (this_thread || occasion.census == CENSUS_AT_END) ? take_share(occasion) : 0;
    if (bytes && this_thread)
        record(frame ? stack_here(occasion, frame) : 0, this_thread->context, bytes);
    growth_thread = (struct growth_thread){.gap_ends = ticks() + growth_long_gap};
}

void growth_after_gap(const struct frame_link *frame, uint64_t time, enum allocator_call call)
{
    bool is_long =
        !growth_thread.is_watching || time > growth_thread.gap_ends + growth_long_gap / 2;
    give_share_here((struct occasion){.least_faults = is_long ? 1 : FAULTS_FOR_A_READING,
                                      .may_be_bulk = is_long,
                                      .is_after_gap = true,
                                      .may_trust_frames = call == AT_ALLOCATION},
                    frame);
}

void growth_settle(const struct frame_link *frame)
{
    if (growth_hold()) /* A thread that ends has no next time, so it outwaits another's reading. */
        growth_release();
    give_share_here((struct occasion){.least_faults = 1, .may_be_bulk = true}, frame);
}

void growth_disown(void)
{
    own.large.bytes = own.fresh.bytes = 0;
    if (whole)
        take_share((struct occasion){.least_faults = 1, .may_be_bulk = true});
}

void growth_end_process(const struct frame_link *frame)
{
    give_share_here((struct occasion){.may_be_bulk = true, .census = CENSUS_AT_END}, frame);
}

static void expect_short_gap(void)
{
    growth_thread = (struct growth_thread){
        .gap_ends = ticks() + GAP_AFTER_LARGE_BLOCK * ticks_per_microsecond, .is_watching = true};
}

void growth_note_pages(uintptr_t address, size_t size, uint32_t site, uint32_t context)
{
    int64_t fresh_bytes = census_note_block(address, size);
    if (size >= SMALLEST_WATCHED) {
        own.has_released = false;
        own.large = (struct claim){
            .stack = site_at(site)->stack, .context = context, .bytes = (int64_t)size};
        own.room = own.large;
        own.room_block_size = size;
        expect_short_gap();
    } else if (fresh_bytes) {
        /* One of them stands for all, and each is as likely as its share of the pages. */
        own.fresh.bytes += fresh_bytes;
        if ((int64_t)(mix(address) % (uint64_t)own.fresh.bytes) < fresh_bytes) {
            own.fresh.stack = site_at(site)->stack;
            own.fresh.context = context;
        }
        if (own.fresh.bytes >= FRESH_BYTES_FOR_A_READING && whole) {
            record(own.fresh.stack, own.fresh.context,
                   take_share((struct occasion){.least_faults = 1}));
            own.fresh.bytes = 0;
        }
    }
}

void growth_before_release(size_t size, const struct frame_link *frame)
{
    if (!whole)
        return;
    if (size >= LARGE_RELEASE && frame) {
        bool is_high = census_is_outdated(&whole->last);
        own.has_released = false;
        give_share_here(
            (struct occasion){.least_faults = 1,
                              .may_be_bulk = true,
                              .census = is_high ? CENSUS_IF_HIGHER : CENSUS_IF_MUCH_HIGHER},
            frame);
        own.has_released = true;
        expect_short_gap();
    }
    if (size == own.room_block_size)
        own.room.bytes = 0;
    whole->released += (int64_t)size;
}

void growth_note_sample(uint64_t stack, uint32_t context)
{
    if (!whole)
        return;
    /* The stack tells better than the last allocation who is filling that block. */
    own.large.bytes = 0;
    bool is_in_gap = ticks() > growth_thread.gap_ends;
    int64_t bytes = take_share((struct occasion){.least_faults = 1, .may_be_bulk = is_in_gap});
    record(stack, context, bytes);
    /* What it touches after the last tick would otherwise go to whatever allocates next. So would
     * what it has touched, if another thread was reading; as much again is allowed for. */
    bytes += 2 * not_negative(programs_faults_here() - own.faults) * (int64_t)page_bytes();
    if (is_in_gap && bytes) {
        own.large = (struct claim){.stack = stack, .context = context, .bytes = bytes};
        growth_thread.is_watching = true;
    }
}

bool growth_hold(void)
{
    enum { MOST_NAPS = 1000 };
    for (int nap = 0; whole && nap < MOST_NAPS; nap++) {
        if (!atomic_exchange(&whole->lock, true))
            return true;
        SYSCALL(SYS_nanosleep, (&(struct timespec){0, 100000}));
    }
    return false;
}

void growth_release(void)
{
    lock_release(&whole->lock);
}
