#include "agent/watch.h"

#include "agent/capture/taps.h"
#include "agent/methods.h"
#include "agent/watch_by_monitoring.h"

#include <sys/resource.h>

enum { MOST_STACK_BYTES = 1 << 20 };

static frame_evaluator *next_evaluator, *installed;
static int openings, quiet_calls, deep_calls;
static bool is_open_for_good, is_shut;
static size_t main_stack_reach;

static frame_evaluator evaluate;

static frame_evaluator *plain_evaluator(void)
{
    return next_evaluator ? next_evaluator : PY(_PyEval_EvalFrameDefault);
}

static void update(void)
{
    void *interpreter = PY(PyInterpreterState_Main)();
    frame_evaluator *found = PY(_PyInterpreterState_GetEvalFrameFunc)(interpreter);
    if (found != installed && found != PY(_PyEval_EvalFrameDefault) && !next_evaluator)
        return; /* A debugger or a compiler of the program's has it. */
    bool is_open = !is_shut && !deep_calls && (openings > 0 || (is_open_for_good && !quiet_calls));
    installed = is_open ? evaluate : plain_evaluator();
    PY(_PyInterpreterState_SetEvalFrameFunc)(interpreter, installed);
}

static void *evaluate_unwatched(int *count, void *state, void *frame, int is_throwing)
{
    ++*count;
    update();
    void *result = plain_evaluator()(state, frame, is_throwing);
    --*count;
    update();
    return result;
}

/* With a hook, 3.11 recurses on the C stack, which it otherwise does not. */
static bool is_deep(void)
{
    const struct thread *thread = this_thread;
    if (!thread || own_python->minor == 10 || next_evaluator)
        return false;
    bool is_main = thread->stack_top == (uintptr_t)__libc_stack_end;
    size_t reach = is_main ? main_stack_reach : thread->stack_size;
    return thread->stack_top - (uintptr_t)__builtin_frame_address(0) >
           (reach < MOST_STACK_BYTES ? reach : MOST_STACK_BYTES);
}

static bool is_only_thread(void *state)
{
    void *interpreter = PYTHON_FIELD(void *, state, thread_interpreter);
    return PYTHON_FIELD(void *, interpreter, interpreter_threads) == state &&
           !PYTHON_FIELD(void *, state, thread_next);
}

static void *evaluate(void *state, void *frame, int is_throwing)
{
    uintptr_t code = PYTHON_FIELD(uintptr_t, frame, frame_code);
    if (__builtin_expect(!is_recording() || spool_is_closed(), 0)) {
        is_open_for_good &= process_may_record_again;
        update();
        return plain_evaluator()(state, frame, is_throwing);
    }
    if (is_deep())
        return evaluate_unwatched(&deep_calls, state, frame, is_throwing);
    if (PYTHON_FIELD(int, code, code_flags) & (CODE_IS_GENERATOR | CODE_IS_COROUTINE))
        return plain_evaluator()(state, frame, is_throwing);
    const struct function_start start = {.frame = (uintptr_t)frame,
                                         .caller =
                                             python_current_frame(own_python, (uintptr_t)state),
                                         .code_address = code,
                                         .code = python_code(code, (uintptr_t)frame)};
    enum interest interest = methods_start_function(&start);
    if (interest == INTEREST_NOT_WITHIN && is_only_thread(state))
        return evaluate_unwatched(&quiet_calls, state, frame, is_throwing);
    if (interest != INTEREST_UNTIL_END)
        return plain_evaluator()(state, frame, is_throwing);
    void *result = plain_evaluator()(state, frame, is_throwing);
    methods_end_function((uintptr_t)frame);
    return result;
}

static void begin_watching(void)
{
    if (PY(PyInterpreterState_Get)() != PY(PyInterpreterState_Main)())
        return;
    if (own_python->minor >= 12) {
        watch_begin_monitoring();
        return;
    }
    is_shut = false;
    if (!main_stack_reach) {
        struct rlimit limit = {0};
        SYSCALL(SYS_getrlimit, RLIMIT_STACK, &limit);
        main_stack_reach = limit.rlim_cur / 2;
    }
    update();
}

void watch_open(void)
{
    if (own_python->minor >= 12 || openings++ == 0 || is_shut)
        begin_watching();
}

void watch_close(void)
{
    if (own_python->minor < 12 && --openings == 0)
        update();
}

void watch_open_for_good(void)
{
    is_open_for_good = true;
    begin_watching();
}

void watch_look_again(void)
{
    void *monitoring = PY(PySys_GetObject)("monitoring");
    if (monitoring)
        python_succeeded(PY(PyObject_CallMethod)(monitoring, "restart_events", NULL));
}

void watch_set_evaluator(frame_evaluator *evaluator)
{
    void *interpreter = PY(PyInterpreterState_Get)();
    if (interpreter != PY(PyInterpreterState_Main)()) {
        PY(_PyInterpreterState_SetEvalFrameFunc)(
            interpreter, evaluator ? evaluator : PY(_PyEval_EvalFrameDefault));
        return;
    }
    next_evaluator = evaluator;
    update();
}

void watch_shut(void)
{
    is_open_for_good = false;
    is_shut = true;
    if (own_python->minor >= 12)
        watch_end_monitoring();
    else
        update();
}
