/* This file is compiled to use general registers only, since saving the others would cost more than
 * a probe. So whatever a probe calls outside it must be listed here. */
#define calls_prepare calls_prepare_keeping
#define calls_examine_interval calls_examine_interval_keeping
#define calls_find_path calls_find_path_keeping
#define calls_open_totals calls_open_totals_keeping
#define calls_make_room calls_make_room_keeping
#define calls_leave_down_to calls_leave_down_to_keeping
#define calls_read_counter calls_read_counter_keeping
#define totals_note_call totals_note_call_keeping
#define suspended_carry_over suspended_carry_over_keeping
#define stubs_rest stubs_rest_keeping
#define stubs_report_limit stubs_report_limit_keeping

#include "methods/calls/patching/probes.h"

#include "agent/pause.h"
#include "methods/calls/calls.h"
#include "methods/calls/patching/stubs.h"
#include "methods/calls/probe.h"

_Static_assert(!MAY_USE_VECTOR_REGISTERS, "a probe would change the arguments of a function");

DEFINE_KEEPING(calls_prepare);
DEFINE_KEEPING(calls_examine_interval);
DEFINE_KEEPING(calls_find_path);
DEFINE_KEEPING(calls_open_totals);
DEFINE_KEEPING(calls_make_room);
DEFINE_KEEPING(calls_leave_down_to);
DEFINE_KEEPING(calls_read_counter);
DEFINE_KEEPING(totals_note_call);
DEFINE_KEEPING(suspended_carry_over);
DEFINE_KEEPING(stubs_rest);
DEFINE_KEEPING(stubs_report_limit);

enum { INDEX_BITS = 17, LONGEST_TAIL_CHAIN = 8 };
_Static_assert(1 << INDEX_BITS > RETURN_SITE_COUNT, "a search ends");

/* By a hash of the return address: one more than its site's number. */
static _Atomic uint32_t site_index[1 << INDEX_BITS];
static _Atomic uint32_t site_count;

/* 0 once they have run out. */
HOT uintptr_t site_for(uintptr_t return_address)
{
    for (size_t at = hash_index(return_address, INDEX_BITS);;
         at = (at + 1) % COUNT_OF(site_index)) {
        uint32_t found = atomic_load_explicit(&site_index[at], memory_order_acquire);
        if (__builtin_expect(!found, 0)) {
            uint32_t fresh = site_count < RETURN_SITE_COUNT ? site_count++ : RETURN_SITE_COUNT;
            if (fresh >= RETURN_SITE_COUNT)
                return 0;
            site_returns[fresh] = return_address;
            if (atomic_compare_exchange_strong(&site_index[at], &found, fresh + 1))
                found = fresh + 1;
        }
        if (__builtin_expect(site_returns[found - 1] == return_address, 1))
            return (uintptr_t)return_sites + (found - 1) * RETURN_SITE_BYTES;
    }
}

static bool is_site(uintptr_t address)
{
    return address - (uintptr_t)return_sites < RETURN_SITE_COUNT * RETURN_SITE_BYTES;
}

static struct named_call name_patched(struct call call, void *context)
{
    (void)context;
    return (struct named_call){.frame = call.callee};
}

/* A call is known by where its return address lies, which a tail call shares with its caller. */
HOT bool open_call(struct calls *calls, uint64_t frame, uintptr_t sp)
{
    return calls_enter(calls, PROBE_PATCHED, sp, (struct call){.callee = frame}, name_patched,
                       NULL);
}

__attribute__((noinline)) static void leave_down_to(struct calls *calls, struct open_call *kept)
{
    while (calls->top > kept)
        calls_leave_top(calls, false);
}

static struct open_call *caller_of_chain(struct open_call *call, uintptr_t sp)
{
    while (call->token == sp)
        call--;
    return call;
}

/* A call whose place on the stack is taken again was left by a jump that has no hook. Nothing less
 * is proof, since a handler or a coroutine may have a stack anywhere. */
static void end_overwritten(struct calls *calls, uintptr_t sp)
{
    struct open_call *call = calls->top;
    while (call->kind == PROBE_PATCHED && call->sp < sp)
        call--;
    if (call->token == sp)
        leave_down_to(calls, caller_of_chain(call, sp));
}

/* A tail call stands under its caller. But tail calls may go round for ever, so one that comes
 * again takes the place of the first. */
static void shorten_tail_chain(struct calls *calls, uint64_t frame, uintptr_t sp)
{
    for (struct open_call *call = calls->top; call->token == sp; call--)
        if (tree_path(&calls->tree, call->path)->frame == frame) {
            leave_down_to(calls, call - 1);
            return;
        }
    if (calls->top - caller_of_chain(calls->top, sp) >= LONGEST_TAIL_CHAIN)
        leave_down_to(calls, calls->top - 1);
}

/* Only handlers add to the list, and each runs to its end before the thread goes on. */
static void note_missed(struct calls *calls, uint64_t frame, uintptr_t sp)
{
    uint32_t index = calls->missed_count++;
    if (index < MOST_MISSED_CALLS)
        calls->missed[index] = (struct missed_call){frame, sp};
}

/* They are counted, but their time has gone to the call that was interrupted. */
__attribute__((noinline)) static void count_missed(struct calls *calls)
{
    size_t depth = 0;
    uint32_t done = 0, count = calls->missed_count;
    do {
        for (; done < count && done < MOST_MISSED_CALLS; done++) {
            const struct missed_call *call = &calls->missed[done];
            for (; depth && calls->top->sp <= call->sp; depth--)
                leave_down_to(calls, calls->top - 1);
            depth += open_call(calls, call->frame, call->sp);
        }
    } while (!atomic_compare_exchange_strong(&calls->missed_count, &count, 0));
    leave_down_to(calls, calls->top - depth);
    if (count > MOST_MISSED_CALLS)
        stubs_report_limit(PATCHING_CALLS_LOST);
}

HOT void end_probe(struct calls *calls)
{
    if (__builtin_expect(atomic_load_explicit(&calls->missed_count, memory_order_relaxed), 0))
        count_missed(calls);
    calls_end_probe(calls);
}

/* To switch the stubs off takes system calls, which a short pause would not repay. */
static uintptr_t pass_unprobed(void)
{
    enum { CALLS_BEFORE_REST = 1 << 16 };
    static THREAD_LOCAL uint32_t count;
    if (++count % CALLS_BEFORE_REST == 0)
        stubs_rest();
    return 0;
}

static uintptr_t enter(uint64_t frame, const uintptr_t *slot)
{
    uintptr_t sp = (uintptr_t)slot;
    struct calls *calls = own_calls;
    if (__builtin_expect(is_paused() || !process->epoch, 0) && !(calls && calls->tree.is_scratch))
        return pass_unprobed();
    if (__builtin_expect(calls && calls->is_busy, 0)) {
        note_missed(calls, frame, sp);
        return 0;
    }
    if (__builtin_expect(!(calls = calls_begin_probe()), 0))
        return pass_unprobed();
    bool is_tail_call = is_site(*slot);
    uintptr_t site = is_tail_call ? 0 : site_for(*slot);
    if (is_tail_call)
        shorten_tail_chain(calls, frame, sp);
    else if (__builtin_expect(calls->top->sp <= sp, 0))
        end_overwritten(calls, sp);
    if (open_call(calls, frame, sp) && __builtin_expect(!site && !is_tail_call, 0)) {
        leave_down_to(calls, calls->top - 1);
        static bool is_reported;
        if (!is_reported)
            stubs_report_limit(PATCHING_NO_SITES);
        is_reported = true;
    }
    end_probe(calls);
    return site;
}

static void leave(const uintptr_t *slot)
{
    uintptr_t sp = (uintptr_t)slot;
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return;
    if (calls_leave(calls, sp, false) && calls->top->token == sp)
        leave_down_to(calls, caller_of_chain(calls->top, sp));
    end_probe(calls);
}

/* Which site it is could be learnt only from the unwinder, which may be the program's own. */
static void unwind(void)
{
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return;
    if (calls->top->kind == PROBE_PATCHED)
        leave_down_to(calls, caller_of_chain(calls->top, calls->top->sp));
    end_probe(calls);
}

static void call_patched(int count)
{
    while (count--)
        patched_sample();
}

static void call_plain(int count)
{
    while (count--)
        plain_sample();
}

static void call_nothing(int count)
{
    while (count--)
        atomic_signal_fence(memory_order_seq_cst);
}

uintptr_t patched_probes_prepare(void)
{
    uintptr_t entry =
        patching_prepare((struct patch_handlers){.enter = enter, .leave = leave, .unwind = unwind});
    calibrate_patched(call_patched, call_plain, call_nothing);
    return entry;
}
