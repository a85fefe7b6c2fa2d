#include "methods/calls/probe.h"

#include "agent/capture/thread_facts.h"
#include "agent/method.h"
#include "agent/pause.h"
#include "base/held_signals.h"
#include "base/lock.h"
#include "base/reusable.h"
#include "methods/calls/calls.h"

#include <sys/resource.h>

THREAD_LOCAL struct calls *own_calls;
struct probe_cost probe_costs[PROBE_KIND_COUNT], probe_events[PROBE_KIND_COUNT];
int64_t shortest_transition;
static void (*rescale_costs)(void);

/* Wiped on fork. */
static struct {
    struct calls *_Atomic newest;
    brief_lock lock; /* A thread may end while its tree is being forgotten. */
} *all;
enum { OTHER_TOTALS_BITS = 16 };

/* In microseconds: a probe that takes longer may have left the processor, and an interval that is
 * longer may have been taken by a hypervisor, which counts as no switch. */
enum { LONG_PROBE = 20, LONG_INTERVAL = 200 };

static uint64_t count_switches(void)
{
    struct rusage usage = {0};
    SYSCALL(SYS_getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

/* The nanoseconds that the thread has been off the processor between the last call and `time`.
 * That must be from before any system call of the probe, since one often ends in a preemption. */
static int64_t sync_clocks(struct calls *calls, uint64_t time)
{
    uint64_t cpu = thread_cpu_time(0, CPU_EXACT);
    int64_t off_cpu = (int64_t)(time - calls->synced_at) - (int64_t)(cpu - calls->synced_cpu);
    calls->synced_at = time;
    calls->synced_cpu = cpu;
    return off_cpu > 0 ? off_cpu : 0;
}

static int64_t as_nanoseconds(int64_t length)
{
    return (int64_t)((double)length * 1000 / (double)ticks_per_microsecond);
}

static void note_switched(struct calls *calls, uint64_t switches, int64_t length, int64_t off_cpu)
{
    calls->totals->transitions += (uint32_t)(switches - calls->switches);
    calls->totals->switched += length;
    calls->totals->off_cpu += off_cpu;
    calls->top->spent.exclusive_switched += length;
    calls->switched_clock += length;
    calls->switches = switches;
}

/* Time off the processor is no cost of the probes: it goes to the call that was running. Returns
 * the moment at which the probe's time ends. */
__attribute__((noinline)) static uint64_t discount_long(struct calls *calls, uint64_t start)
{
    if (!process_owns_memory()) /* A vfork child has clocks of its own. */
        return ticks();
    uint64_t switches = count_switches(), end = ticks();
    int64_t length = (int64_t)(end - start);
    int64_t off_cpu = sync_clocks(calls, now());
    int64_t away = off_cpu / 1000 * (int64_t)ticks_per_microsecond;
    away = away < length ? away : length;
    /* What does not fit in the probe is left to the interval before it, if that is still open. */
    int64_t earlier = off_cpu - as_nanoseconds(away);
    if (earlier > LONG_PROBE * 1000 &&
        start > calls->last_probe + LONG_PROBE * ticks_per_microsecond) {
        calls->synced_at -= (uint64_t)earlier;
        switches = calls->switches;
    }
    if (switches != calls->switches || away > length / 2) {
        note_switched(calls, switches, away, as_nanoseconds(away));
        calls->totals->overhead -= away;
        calls->clock += away;
        calls->top->spent.exclusive += away;
    }
    return end;
}

void calls_discount(struct calls *calls, uint64_t start)
{
    uint64_t end = ticks();
    if (end - start > LONG_PROBE * ticks_per_microsecond && !calls->tree.is_scratch)
        end = discount_long(calls, start);
    calls->totals->elapsed += (int64_t)(end - start);
    calls->totals->overhead += (int64_t)(end - start);
    calls->last_probe += end - start;
}

void calls_read_counter(struct calls *calls, bool is_the_programs)
{
    uint64_t start = ticks(), events = counter_advance(&calls->counter);
    size_t depth = (size_t)(calls->top - (struct open_call *)calls->open_calls.start);
    if (is_the_programs) {
        calls->totals->events += (int64_t)events - calls->probe_events_owed;
        calls->depth_before_probe = depth;
    }
    /* The ways into and out of a probe lie outside its readings. A call owes for them when it
     * begins, and its caller when it has ended. */
    calls->probe_events_owed = 0;
    if (!is_the_programs && !calls->tree.is_scratch && depth > calls->depth_before_probe)
        calls->probe_events_owed = probe_events[calls->top->kind].inside;
    else if (!is_the_programs && !calls->tree.is_scratch && depth < calls->depth_before_probe)
        calls->probe_events_owed = probe_events[calls->top[1].kind].outside;
    calls_discount(calls, start);
}

void calls_discount_other_probe(uint64_t start)
{
    struct calls *calls = own_calls;
    if (calls && !calls->is_busy && calls->epoch == process->epoch)
        calls_discount(calls, start);
}

void calls_skip_time(uint64_t start)
{
    struct calls *calls = own_calls;
    if (!calls || calls->is_busy || calls->epoch != process->epoch)
        return;
    calls->switches = count_switches();
    sync_clocks(calls, now());
    calls->last_probe += ticks() - start;
}

static void note_transitions(struct calls *calls, int64_t net)
{
    uint64_t time = now(), switches = count_switches();
    bool has_switched = switches != calls->switches;
    if (!has_switched && net < LONG_INTERVAL * (int64_t)ticks_per_microsecond)
        return;
    if (!process_owns_memory())
        return;
    /* The tick rate is known to a hundredth or so; ingest caps this exactly. */
    int64_t off_cpu = sync_clocks(calls, time), most = net / (int64_t)ticks_per_microsecond * 1020;
    if (has_switched || off_cpu > most / 2)
        note_switched(calls, switches, net, off_cpu < most ? off_cpu : most);
}

void calls_examine_interval(struct calls *calls, int64_t length, int64_t net)
{
    if (length > shortest_transition)
        note_transitions(calls, net);
    if (calls->last_probe > calls->next_check) {
        uint32_t page = calls->ledger.page;
        calls->next_check = ledger_keep_time(&calls->ledger, calls->probe_count);
        calls->probe_count = page == calls->ledger.page ? calls->probe_count : 0;
        if (spool_is_closed()) {
            process->epoch = 0;
        } else {
            rescale_costs();
            if (page != calls->ledger.page &&
                process_owns_memory()) /* In case the thread is killed. */
                thread_record_own_clock(CLOCK_PLAIN);
        }
    }
    calls_discount(calls, calls->last_probe);
}

/* Only a cache: totals that it forgets are begun again, and ingest adds them up. */
struct other_totals {
    struct call_totals *totals;
    uint32_t page, context, path;
};

static struct other_totals *other_totals_of(struct calls *calls, uint32_t path, uint32_t context)
{
    if (!pages_reserve(&calls->other_totals, sizeof(struct other_totals) << OTHER_TOTALS_BITS))
        return NULL;
    return (struct other_totals *)calls->other_totals.start +
           hash_index(join_halves(context, path), OTHER_TOTALS_BITS);
}

/* Puts away the totals that the path has for another context, and takes out any for this one. */
static struct call_totals *exchange_totals(struct calls *calls, uint32_t index, uint32_t context)
{
    const struct path *path = tree_path(&calls->tree, index);
    uint32_t page = calls->ledger.page;
    struct other_totals *place = path->page == page ? other_totals_of(calls, index, context) : NULL;
    if (!place)
        return NULL;
    const struct other_totals found = *place;
    *other_totals_of(calls, index, path->context) = (struct other_totals){
        .totals = path->totals, .page = page, .context = path->context, .path = index};
    return found.page == page && found.context == context && found.path == index ? found.totals
                                                                                 : NULL;
}

struct call_totals *calls_find_totals(struct calls *calls, uint32_t index)
{
    struct path *path = tree_path(&calls->tree, index);
    uint32_t context = calls->thread->context;
    if (path->page == calls->ledger.page && path->context == context)
        return path->totals;
    bool is_recorded = index != ROOT_PATH && !calls->tree.is_scratch && !is_paused();
    struct call_totals *totals = is_recorded ? exchange_totals(calls, index, context) : NULL;
    if (!totals && is_recorded &&
        (totals = ledger_take(&calls->ledger, BLOCK_CALL_TOTALS, sizeof *totals)))
        *totals = (struct call_totals){
            .stack = path->stack, .context = context, .first = calls->last_probe};
    path->totals = totals ? totals : &calls->unrecorded;
    atomic_signal_fence(memory_order_seq_cst); /* The page vouches for the pointer. */
    path->page = calls->ledger.page;
    path->context = context;
    return path->totals;
}

void calls_open_totals(struct calls *calls)
{
    uint64_t start = ticks();
    calls->totals = calls_find_totals(calls, calls->top->path);
    calls_discount(calls, start);
}

/* A signal handler may jump away from here, and half an edge must be for no call. */
static void set_edge(struct edge *place, struct edge edge)
{
    uint32_t from = edge.from;
    place->from = edge.from = NOT_PROBED;
    atomic_signal_fence(memory_order_seq_cst);
    *place = edge;
    atomic_signal_fence(memory_order_seq_cst);
    place->from = from;
}

/* Whether the callee or the caller may be other code than when the edge was made. Imports and
 * template engines free code all the time, and nearly every edge outlives that. */
static bool may_be_outdated(const struct calls *calls, enum probe_kind kind,
                            const struct edge *edge)
{
    if (kind == PROBE_NATIVE || kind == PROBE_PATCHED ||
        python_last_death_at(edge->call.callee) > edge->code_deaths)
        return true;
    /* A call has a site only if the top call is its caller's frame. */
    return edge->call.site &&
           python_last_death_at(untagged(PYTHON_FIELD(uintptr_t, calls->top->token, frame_code))) >
               edge->code_deaths;
}

uint32_t calls_find_path(struct calls *calls, enum probe_kind kind, struct call call,
                         call_namer *name, void *context)
{
    struct edge edge = {.call = call,
                        .from = calls->top->path,
                        .generation = code_generation(),
                        .code_deaths = python_code_deaths};
    struct edge_pair *edges = tree_edges(&calls->tree, edge.from, call);
    struct edge *earlier =
        edge_is_for(&edges->newer, edge.from, call) ? &edges->newer : &edges->older;
    if (edge_is_for(earlier, edge.from, call) && !may_be_outdated(calls, kind, earlier)) {
        earlier->generation = edge.generation;
        return earlier->to;
    }
    uint64_t start = ticks();
    struct named_call named = name(call, context);
    edge.to = named.frame ? tree_follow(&calls->tree, edge.from, named) : NOT_PROBED;
    edges = tree_edges(&calls->tree, edge.from, call); /* They may have moved. */
    if (!edge_is_for(&edges->newer, edge.from, call))
        set_edge(&edges->older, edges->newer);
    set_edge(&edges->newer, edge);
    calls_discount(calls, start);
    return edge.to;
}

bool calls_make_room(struct calls *calls)
{
    size_t depth = (size_t)(calls->top - (struct open_call *)calls->open_calls.start);
    uint64_t mask = signals_hold();
    bool has_grown = pages_reserve(&calls->open_calls, calls->open_calls.bytes + 1);
    if (has_grown) {
        struct open_call *bottom = calls->open_calls.start;
        calls->top = bottom + depth;
        calls->end_of_room = bottom + calls->open_calls.bytes / sizeof *bottom;
    }
    signals_let_in(mask);
    return has_grown;
}

void calls_abandon_probe(struct calls *calls)
{
    /* Its totals may be in an extent that is gone. */
    calls->totals = &calls->unrecorded;
    if (calls->epoch == process->epoch)
        calls_run_top(calls);
    calls->is_busy = false;
}

void calls_leave_down_to(struct calls *calls, struct open_call *call)
{
    while (calls->top > call)
        calls_leave_top(calls, false);
}

void totals_note_call(struct call_totals *totals, const struct spent *spent)
{
    const int64_t lengths[EXTREME_COUNT] = {
        [INCLUSIVE] = spent->inclusive,
        [EXCLUSIVE] = spent->exclusive,
        [APPLICATION + INCLUSIVE] = spent->inclusive - spent->inclusive_switched,
        [APPLICATION + EXCLUSIVE] = spent->exclusive - spent->exclusive_switched,
        [LATENCY] = spent->inclusive + spent->suspended};
    for (int i = 0; i < EXTREME_COUNT; i++) {
        uint64_t length = lengths[i] > 0 ? (uint64_t)lengths[i] : 0;
        if (~length > totals->inverted_shortest[i])
            totals->inverted_shortest[i] = ~length;
        if ((int64_t)length > totals->longest[i])
            totals->longest[i] = length;
    }
}

/* The parent's extent is not mapped in a forked child, nor the child's to seal. */
static void drop_inherited_extent(struct calls *calls)
{
    if (calls->pid != process->pid)
        calls->ledger.writer = (struct spool_writer){0};
}

static bool begin_tree(struct calls *calls)
{
    calls->spool_generation = spool_generation;
    calls->top = calls->open_calls.start;
    return tree_begin(&calls->tree) && (calls->top || calls_make_room(calls));
}

static void release_tree(struct calls *calls)
{
    counter_close(&calls->counter);
    tree_release(&calls->tree);
    calls->tree = (struct tree){0};
    pages_release(&calls->other_totals);
}

/* One of an ended thread is better than a new one, for its place in the spool. */
static struct calls *take_or_allocate(void)
{
    struct calls *calls = REUSABLE_TAKE(all->newest);
    if (!calls && (calls = allocate_pages(sizeof *calls)))
        REUSABLE_ADD(all->newest, calls);
    return calls;
}

struct calls *calls_create(void)
{
    struct calls *calls = take_or_allocate();
    if (!calls)
        return NULL;
    memset(calls, 0, offsetof(struct calls, ledger));
    calls->process = process_id();
    calls->pid = process->pid;
    if (begin_tree(calls))
        return calls;
    calls_destroy(calls);
    return NULL;
}

void calls_destroy(struct calls *calls)
{
    drop_inherited_extent(calls);
    lock_take(&all->lock);
    release_tree(calls);
    lock_release(&all->lock);
    pages_release(&calls->open_calls);
    calls->is_taken = false;
}

void calls_forget_recording(void)
{
    for (struct calls *calls = all ? all->newest : NULL; calls; calls = calls->next) {
        lock_take(&all->lock);
        if ((!flag_is_up(&calls->is_busy) || !calls->is_taken) && !calls->tree.is_scratch) {
            release_tree(calls);
            spool_finish(&calls->ledger.writer);
            calls->totals = &calls->unrecorded;
        }
        lock_release(&all->lock);
    }
}

void calls_restart(struct calls *calls)
{
    drop_inherited_extent(calls);
    if (calls->process != process_id() && calls->pid == process->pid) /* Unseen calls have ended. */
        calls->top = calls->open_calls.start;
    calls->pid = process->pid;
    calls->lacks_old_calls = process_terms && !calls->tree.is_scratch;
    static const struct thread nobody;
    calls->thread = this_thread && !calls->tree.is_scratch ? this_thread : &nobody;
    calls->paused_ticks = paused_ticks();
    calls->process = process_id();
    calls->epoch = process->epoch;
    ledger_turn_page(&calls->ledger);
    counter_close(&calls->counter);
    calls->counts_events = settings.call_event_count;
    calls->switches = count_switches();
    sync_clocks(calls, now());
    calls->last_probe = ticks();
    calls_run_top(calls);
}

/* The time since the last probe counts, less what of it was paused. */
static void follow_pause(struct calls *calls)
{
    uint64_t paused = paused_ticks(), time = ticks(), changed_at = process->changed_at;
    uint64_t start = calls->totals != &calls->unrecorded
                         ? calls->last_probe + (paused - calls->paused_ticks)
                     : changed_at > calls->last_probe ? changed_at
                                                      : calls->last_probe;
    calls->last_probe = start < time ? start : time;
    calls->paused_ticks = paused;
    calls->epoch = process->epoch;
    if (is_paused())
        calls_end_interval(calls, 0);
    calls->totals->last &= ~IS_RUNNING;
    ledger_turn_page(&calls->ledger);
    calls_run_top(calls);
}

struct calls *calls_prepare(void)
{
    static THREAD_LOCAL bool is_preparing;
    if (!all || !method_is_on(METHOD_CALLS) || !thread_is_recorded() || !process->epoch ||
        is_preparing)
        return NULL;
    is_preparing = true;
    struct calls *calls = own_calls ? own_calls : calls_create();
    if (calls && calls->spool_generation != spool_generation && !calls->tree.is_scratch) {
        release_tree(calls);
        if (!begin_tree(calls)) {
            calls_destroy(calls);
            own_calls = calls = NULL;
        }
    }
    if (own_calls && calls->process == process_id())
        follow_pause(calls);
    else if (calls)
        calls_restart(calls);
    own_calls = calls;
    is_preparing = false;
    return calls;
}

void calls_begin_process(void (*rescale)(void))
{
    rescale_costs = rescale;
    ledgers_begin_process();
    shortest_transition = 2 * (int64_t)ticks_per_microsecond;
    if (!all)
        all = allocate_pages_wiped_on_fork(sizeof *all);
}

void calls_settle_thread(void)
{
    struct calls *calls = own_calls ? calls_begin_probe() : NULL;
    if (!calls)
        return;
    calls_end_interval(calls, 0);
    calls_run_top(calls);
    calls_end_probe(calls);
    record_ticks();
}

void calls_end_thread(void)
{
    struct calls *calls = own_calls;
    if (!calls)
        return;
    if (calls_begin_probe())
        calls_leave_down_to(calls, calls->open_calls.start);
    else if (!process_terms || calls->is_busy)
        return;
    own_calls = NULL;
    calls_destroy(calls);
}
