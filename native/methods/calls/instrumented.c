/* The hooks that -finstrument-functions calls, and longjmp, which skips them. */
#include "agent/capture/modules.h"
#include "agent/real.h"
#include "base/forgettable.h"
#include "methods/calls/calls.h"
#include "methods/calls/probe.h"

EXPORT void __cyg_profile_func_enter(void *function, void *site);
EXPORT void __cyg_profile_func_exit(void *function, void *site);

static struct named_call name_native(struct call call, void *context)
{
    const struct calls *calls = context;
    static _Atomic bool is_calibrated;
    if (!atomic_exchange(&is_calibrated, true))
        calibrate_native(__cyg_profile_func_enter, __cyg_profile_func_exit);
    struct lane *lane = lane_borrow();
    if (!lane)
        return (struct named_call){0};
    const struct module *module = modules_find(lane, call.callee);
    uint64_t frame = module ? make_frame(FRAME_NATIVE, module->id, call.callee - module->image.bias)
                            : call.callee;
    static struct cache verdicts;
    FORGETTABLE(verdicts);
    bool is_wanted = true;
    if (module && !selection_is_empty() && !calls->tree.is_scratch &&
        !cache_get(&verdicts, frame, &is_wanted, 1)) {
        is_wanted = selection_wants_native(modules_find_path(lane, &module->image),
                                           call.callee - module->image.bias);
        cache_put(&verdicts, frame, &is_wanted, 1);
    }
    lane_return(lane);
    return (struct named_call){.frame = is_wanted ? frame : 0};
}

void __cyg_profile_func_enter(void *function, void *site)
{
    REAL(__cyg_profile_func_enter)(function, site);
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return;
    if (calls_enter(calls, PROBE_NATIVE, (uintptr_t)function,
                    (struct call){.callee = (uintptr_t)function}, name_native, calls))
        calls->top->sp = CALLERS_SP;
    calls_end_probe(calls);
}

void __cyg_profile_func_exit(void *function, void *site)
{
    struct calls *calls = calls_begin_probe();
    if (calls) {
        calls_leave(calls, (uintptr_t)function, false);
        calls_end_probe(calls);
    }
    REAL(__cyg_profile_func_exit)(function, site);
}

static void leave_for_jump(const void *buffer)
{
    if (own_calls && own_calls->is_busy)
        calls_abandon_probe(own_calls);
    struct calls *calls = own_calls ? calls_begin_probe() : NULL;
    if (!calls)
        return;
    struct open_call *kept = calls->top;
    /* A handler's stack may lie above the one that it jumps to. */
    uintptr_t here = (uintptr_t)__builtin_frame_address(0), target = jump_target_sp(buffer);
    while (here > target && kept->sp > here)
        kept--;
    while (kept->sp && kept->sp < target)
        kept--;
    calls_leave_down_to(calls, kept);
    calls_end_probe(calls);
}

#define JUMP_HOOK(name) \
    EXPORT void name(void *buffer, int value); \
    void name(void *buffer, int value) \
    { \
        leave_for_jump(buffer); \
        REAL(name)(buffer, value); \
    }
JUMP_HOOK(longjmp)
JUMP_HOOK(_longjmp)
JUMP_HOOK(siglongjmp)
JUMP_HOOK(__longjmp_chk)
