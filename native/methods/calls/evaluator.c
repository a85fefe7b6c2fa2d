/* Probes for 3.10 and 3.11, through the hook that evaluates each frame. sys.setprofile would slow
 * every instruction, by an amount that cannot be subtracted, and there is only one of it. */
#include "agent/capture/taps.h"
#include "agent/watch.h"
#include "methods/calls/builtins.h"
#include "methods/calls/calls.h"
#include "methods/calls/quicken.h"

#include <sys/resource.h>

enum { SUSPENDS = 0x20 | 0x80 | 0x200 }; /* the code flags of generators and coroutines */
enum { SUSPENDED_310 = -1, YIELD_VALUE_311 = 86 };
enum { SEGMENT_BYTES = 16 << 20 };

static size_t main_stack_half;

/* Below the `mark`, by less than `reach`, half of the current stack is used. */
static THREAD_LOCAL struct {
    uintptr_t mark, reach;
    void *spare;
} room;

struct evaluation {
    void *state, *frame, *result;
    int is_throwing;
};

static void evaluate(void *argument)
{
    struct evaluation *asked = argument;
    asked->result = PY(_PyEval_EvalFrameDefault)(asked->state, asked->frame, asked->is_throwing);
}

static void *evaluate_with_probes(void *state, void *frame, int is_throwing);

/* greenlet takes a thread's stack for one range, so with it the deeper calls go unprobed. */
static void *evaluate_without_probes(struct evaluation asked)
{
    static bool is_noticed;
    if (!is_noticed && is_recording())
        process_notice(NOTICE_TOO_DEEP);
    is_noticed = true;
    watch_set_evaluator(NULL);
    evaluate(&asked);
    watch_set_evaluator(evaluate_with_probes);
    return asked.result;
}

/* With a hook, 3.11 recurses on the C stack, which it otherwise does not. */
__attribute__((noinline)) static void *evaluate_on_new_stack(struct evaluation asked)
{
    if (python_module("greenlet"))
        return evaluate_without_probes(asked);
    __auto_type outer = room;
    char *segment = room.spare ? room.spare : allocate_pages(SEGMENT_BYTES);
    if (!segment) {
        evaluate(&asked);
        return asked.result;
    }
    room = (__typeof__(room)){(uintptr_t)segment + SEGMENT_BYTES / 2, SEGMENT_BYTES / 2, NULL};
    call_on_stack(&asked, evaluate, segment + SEGMENT_BYTES);
    if (room.spare)
        release_pages(room.spare, SEGMENT_BYTES);
    room = outer;
    room.spare = segment;
    return asked.result;
}

__attribute__((noinline)) static void measure_room(void)
{
    if (!this_thread)
        return;
    bool is_main = this_thread->stack_top == (uintptr_t)__libc_stack_end;
    room.reach = is_main ? main_stack_half : this_thread->stack_size;
    room.mark = this_thread->stack_top - room.reach;
}

/* PROBE_KIND_COUNT for the run that only makes a generator. */
static inline enum probe_kind kind_of_entry(void *frame, uintptr_t code)
{
    if (__builtin_expect(!(PYTHON_FIELD(int, code, code_flags) & SUSPENDS), 1))
        return PROBE_PYTHON;
    if (own_python->minor == 10)
        return PYTHON_FIELD(int, frame, frame_instruction) < 0 ? PROBE_PYTHON : PROBE_RESUME;
    if (PYTHON_FIELD(uint8_t, frame, frame_owner) != OWNED_BY_GENERATOR)
        return PROBE_KIND_COUNT;
    uint16_t *start = &PYTHON_FIELD(uint16_t, code, code_bytecode) +
                      PYTHON_FIELD(int, code, code_first_traceable);
    return PYTHON_FIELD(uint16_t *, frame, frame_instruction) < start ? PROBE_PYTHON : PROBE_RESUME;
}

static bool has_yielded(void *frame)
{
    return own_python->minor == 10
               ? PYTHON_FIELD(int8_t, frame, frame_state) == SUSPENDED_310
               : *PYTHON_FIELD(uint8_t *, frame, frame_instruction) == YIELD_VALUE_311;
}

static void *evaluate_with_probes(void *state, void *frame, int is_throwing)
{
    uintptr_t code = PYTHON_FIELD(uintptr_t, frame, frame_code);
    enum probe_kind kind = kind_of_entry(frame, code);
    bool may_suspend = PYTHON_FIELD(int, code, code_flags) & SUSPENDS, is_probed = false;
    struct calls *calls = kind == PROBE_KIND_COUNT ? NULL : calls_begin_probe();
    if (calls) {
        uintptr_t caller = python_current_frame(own_python, (uintptr_t)state);
        mind_old_calls(calls, caller);
        is_probed = enter_python(calls, kind, (uintptr_t)frame, caller);
        calls_end_probe(calls);
    } else if (kind != PROBE_KIND_COUNT && process_is_done_recording()) {
        evaluator_remove();
    }
    if (__builtin_expect(!room.mark, 0))
        measure_room();
    void *result =
        __builtin_expect(room.mark - (uintptr_t)__builtin_frame_address(0) < room.reach, 0)
            ? evaluate_on_new_stack(
                  (struct evaluation){.state = state, .frame = frame, .is_throwing = is_throwing})
            : PY(_PyEval_EvalFrameDefault)(state, frame, is_throwing);
    if (is_probed && (calls = calls_begin_probe())) {
        calls_leave(calls, (uintptr_t)frame, may_suspend && result && has_yielded(frame));
        calls_end_probe(calls);
    }
    return result;
}

void evaluator_end_thread(void)
{
    if (room.spare)
        release_pages(room.spare, SEGMENT_BYTES);
    room.spare = NULL;
}

void evaluator_remove(void)
{
    watch_set_evaluator(NULL);
    if (process_may_record_again)
        return;
    builtins_remove();
    WITH_ERROR_SET_ASIDE(quicken_calls_too());
}

bool evaluator_install(void)
{
    enum { LARGEST_HALF = 32 << 20 };
    struct rlimit limit = {0};
    SYSCALL(SYS_getrlimit, RLIMIT_STACK, &limit);
    main_stack_half = limit.rlim_cur / 2 < LARGEST_HALF ? limit.rlim_cur / 2 : LARGEST_HALF;
    builtins_install(evaluator_remove);
    watch_set_evaluator(evaluate_with_probes);
    return true;
}
