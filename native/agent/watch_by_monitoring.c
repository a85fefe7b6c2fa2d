#include "agent/watch_by_monitoring.h"

#include "agent/capture/taps.h"
#include "agent/methods.h"
#include "base/forgettable.h"

/* The two that no kind of tool has a claim on, and then the optimiser's. */
static const int TOOL_IDS[] = {3, 4, 5};
enum { NO_TOOL = -1, FAST_CALL_WITH_NAMES = 0x82, OFFSET_ARGUMENT = 1 };
/* Code that is of no interest so many times never will be, and should stop costing. */
enum { PATIENCE = 100, PATIENCE_BITS = 16 };

static void *monitoring, *disable;
static long return_event;
static _Atomic int own_tool = NO_TOOL;
static _Atomic uint32_t subscriptions;
static _Atomic bool has_begun;

static bool is_over(void)
{
    return !process_may_record_again && (!is_recording() || spool_is_closed());
}

static void *stop_reporting(void)
{
    PY(Py_IncRef)(disable);
    return disable;
}

/* The interpreter makes an int for the offset, unless it is one of the small, static ones. */
static void disown_offset(void *const *arguments)
{
    if (methods_want.disowned_objects && !python_has_data_at(arguments[OFFSET_ARGUMENT]))
        methods_disown_object(arguments[OFFSET_ARGUMENT]);
}

static void ask_for_returns(const struct function_start *start)
{
    static struct cache asked;
    FORGETTABLE(asked);
    uint64_t key =
        join_halves(subscriptions, python_code(start->code_address, start->frame).serial);
    bool is_asked = true;
    if (cache_get(&asked, key, &is_asked, sizeof is_asked))
        return;
    cache_put(&asked, key, &is_asked, sizeof is_asked);
    methods_set_own_work(true);
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "set_local_events", "iOl", own_tool,
                                             start->code_address, return_event));
    methods_set_own_work(false);
}

/* None is immortal. */
static void *on_start(void *self, void *const *arguments, size_t count, void *names)
{
    static uint8_t disappointments[1 << PATIENCE_BITS];
    FORGETTABLE(disappointments);
    (void)self, (void)count, (void)names;
    disown_offset(arguments);
    uintptr_t code = (uintptr_t)arguments[0], frame = tap_frame();
    if (is_over() || PYTHON_FIELD(int, code, code_flags) & CODE_IS_GENERATOR)
        return stop_reporting();
    const struct function_start start = {.frame = frame,
                                         .caller = python_caller(tap_reader(), frame),
                                         .code_address = code,
                                         .code = python_glance_at_code(tap_reader(), code)};
    enum interest interest = methods_start_function(&start);
    if (interest == INTEREST_UNTIL_END)
        ask_for_returns(&start);
    uint8_t *disappointed = &disappointments[hash_index(code, PATIENCE_BITS)];
    bool is_hopeless = interest == INTEREST_NEVER;
    if (interest == INTEREST_NOT_NOW && start.code.role == CODE_OTHER)
        is_hopeless = ++*disappointed >= PATIENCE;
    if (interest > INTEREST_NOT_NOW || (is_hopeless && interest != INTEREST_NEVER))
        *disappointed = 0;
    return is_hopeless ? stop_reporting() : PY(_Py_NoneStruct);
}

static void *on_end(void *self, void *const *arguments, size_t count, void *names)
{
    (void)self, (void)count, (void)names;
    disown_offset(arguments);
    methods_end_function(tap_frame());
    return PY(_Py_NoneStruct);
}

#define ENTRY(event, callback) \
    {.name = event, \
     .function = (method_function *)(void (*)(void))callback, \
     .flags = FAST_CALL_WITH_NAMES}
static const struct method_entry STARTS = ENTRY("PY_START", on_start),
                                 RETURNS = ENTRY("PY_RETURN", on_end),
                                 UNWINDS = ENTRY("PY_UNWIND", on_end);

static void subscribe(int taken)
{
    for (size_t i = 0; i < COUNT_OF(TOOL_IDS); i++) {
        int tool = TOOL_IDS[i];
        if (tool == taken || !python_succeeded(PY(PyObject_CallMethod)(monitoring, "use_tool_id",
                                                                       "is", tool, "cutaway")))
            continue;
        own_tool = tool;
        subscriptions++;
        return_event = python_listen(monitoring, tool, &RETURNS);
        long events =
            python_listen(monitoring, tool, &STARTS) | python_listen(monitoring, tool, &UNWINDS);
        python_succeeded(PY(PyObject_CallMethod)(monitoring, "set_events", "il", tool, events));
        return;
    }
}

static void unsubscribe(void)
{
    int tool = atomic_exchange(&own_tool, NO_TOOL);
    if (tool == NO_TOOL)
        return;
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "set_events", "ii", tool, 0));
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "register_callback", "ilO", tool,
                                             return_event, PY(_Py_NoneStruct)));
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "free_tool_id", "i", tool));
}

/* The program gets whichever id it asks for. */
TAP(use_tool_id)
{
    uintptr_t wanted = tap_argument(second, third, 0);
    int tool = own_tool;
    if (tool == NO_TOOL || python_small_number(tap_reader(), wanted) != (uint32_t)tool)
        return TAP_PASS_ON(use_tool_id);
    unsubscribe();
    subscribe(tool);
    return TAP_PASS_ON(use_tool_id);
}

static void begin(void)
{
    monitoring = PY(PySys_GetObject)("monitoring");
    disable = monitoring ? PY(PyObject_GetAttrString)(monitoring, "DISABLE") : NULL;
    if (disable && tap_attribute(&use_tool_id, monitoring, "use_tool_id"))
        subscribe(NO_TOOL);
}

void watch_begin_monitoring(void)
{
    if (has_begun || atomic_exchange(&has_begun, true))
        return;
    methods_set_own_work(true);
    WITH_ERROR_SET_ASIDE(begin());
    methods_set_own_work(false);
}

void watch_end_monitoring(void)
{
    unsubscribe();
    has_begun = false;
}
