/* Probes through sys.monitoring, which coverage tools, debuggers and sys.setprofile can share. */
#include "agent/capture/patches.h"
#include "agent/methods.h"
#include "methods/calls/calls.h"
#include "methods/calls/python_calls.h"

/* Of the ids that no kind of tool has a claim on. */
static const int TOOL_IDS[] = {4, 3};

static void *none, *disable;
static int own_tool;

HOT uintptr_t current_frame(void)
{
    return python_current_frame(own_python, (uintptr_t)PY(PyThreadState_Get)());
}

/* Code that is not to be probed is asked not to report again. None is immortal. */
HOT void *verdict(bool is_probed, uintptr_t frame)
{
    if (__builtin_expect(is_probed, 1) || python_frame_is_wanted(frame))
        return none;
    PY(Py_IncRef)(disable);
    return disable;
}

/* Each interpreter has events of its own, so each takes them off when it next reports one. */
static void *not_probed(void)
{
    if (process_is_done_recording())
        monitoring_remove();
    return none;
}

HOT void *enter(enum probe_kind kind, bool may_disable)
{
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return not_probed();
    uintptr_t frame = current_frame(), caller = PYTHON_FIELD(uintptr_t, frame, frame_previous);
    if (caller && PYTHON_FIELD(uint8_t, caller, frame_owner) >= FIRST_ENTRY_OWNER)
        caller = PYTHON_FIELD(uintptr_t, caller, frame_previous);
    if (calls->lacks_old_calls)
        calls_follow_old_frames(calls, caller);
    /* A constructor's call has a frame of the interpreter's own in between. */
    if (caller && caller != calls->top->token)
        caller = PYTHON_FIELD(uintptr_t, caller, frame_previous);
    bool is_probed = enter_python(calls, kind, frame, caller);
    calls_end_probe(calls);
    return verdict(is_probed || !may_disable, frame);
}

HOT void *leave(bool is_suspending, bool may_disable)
{
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return not_probed();
    uintptr_t frame = current_frame();
    bool is_probed = calls_leave(calls, frame, is_suspending);
    calls_end_probe(calls);
    return verdict(is_probed || !may_disable, frame);
}

HOT void *enter_callable(void *callable)
{
    if (python_type_of(callable) == PY(PyMethod_Type))
        callable = *(void **)python_body_of(callable);
    uintptr_t key = python_type_of(callable) == PY(PyFunction_Type) ? 0 : builtin_key(callable);
    struct calls *calls = key ? calls_begin_probe() : NULL;
    if (!calls)
        return key ? not_probed() : none;
    uintptr_t frame = current_frame();
    bool is_caller_probed = calls->top->token == frame;
    enter_builtin(calls, callable, key, frame);
    calls_end_probe(calls);
    return verdict(is_caller_probed, frame);
}

HOT void *leave_callable(void)
{
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return not_probed();
    uintptr_t token = builtin_token(current_frame());
    /* Classes report here too, so the stack is searched only if calls above may have been lost. */
    if (calls->top->token != token - 1 && (calls->top->token == token || selection_is_empty()))
        calls_leave(calls, token, false);
    calls_end_probe(calls);
    return none;
}

/* Every event comes with its code and its offset. A call's has the callable next. */
enum { OFFSET_ARGUMENT = 1, CALLABLE_ARGUMENT = 2 };

/* The interpreter makes an int for the offset, unless it is one of the small, static ones. */
static void disown_offset(void *const *arguments)
{
    if (!python_has_data_at(arguments[OFFSET_ARGUMENT]))
        methods_disown_object(arguments[OFFSET_ARGUMENT]);
}

/* Two of each, so that nothing is paid unless a method counts objects. */
#define CALLBACK(name, expression) \
    static void *name(void *self, void *const *arguments, size_t count, void *names) \
    { \
        (void)self, (void)arguments, (void)count, (void)names; \
        return expression; \
    } \
    static void *name##_disowning(void *self, void *const *arguments, size_t count, void *names) \
    { \
        disown_offset(arguments); \
        return name(self, arguments, count, names); \
    }
CALLBACK(on_start, enter(PROBE_PYTHON, true))
CALLBACK(on_resume, enter(PROBE_RESUME, true))
CALLBACK(on_throw, enter(PROBE_RESUME, false))
CALLBACK(on_return, leave(false, true))
CALLBACK(on_yield, leave(true, true))
CALLBACK(on_unwind, leave(false, false))
CALLBACK(on_call, enter_callable(arguments[CALLABLE_ARGUMENT]))
CALLBACK(on_builtin_end, leave_callable())

enum { FAST_CALL_WITH_NAMES = 0x82 };
#define ENTRY(event, callback) \
    {.name = event, \
     .function = (method_function *)(void (*)(void))callback, \
     .flags = FAST_CALL_WITH_NAMES}
#define EVENT(event, callback) \
    {.plain = ENTRY(event, callback), .disowning = ENTRY(event, callback##_disowning)}
static const struct {
    struct method_entry plain, disowning;
} EVENTS[] = {EVENT("PY_START", on_start),     EVENT("PY_RESUME", on_resume),
              EVENT("PY_THROW", on_throw),     EVENT("PY_RETURN", on_return),
              EVENT("PY_YIELD", on_yield),     EVENT("PY_UNWIND", on_unwind),
              EVENT("CALL", on_call),          EVENT("C_RETURN", on_builtin_end),
              EVENT("C_RAISE", on_builtin_end)};

/* Because calls are monitored, a function given to sys.setprofile would be told of the return from
 * that very call, which it never saw begin. The `profile` module fails on that. */
typedef int profiler(void *object, void *frame, int event, void *argument);
static method_function *set_profile;
static THREAD_LOCAL profiler *new_profiler;

static int skip_first_return(void *object, void *frame, int event, void *argument)
{
    enum { C_RETURN = 6 };
    PYTHON_FIELD(profiler *, PY(PyThreadState_Get)(), thread_profiler) = new_profiler;
    return event == C_RETURN ? 0 : new_profiler(object, frame, event, argument);
}

static void *set_profile_quietly(void *module, void *a, void *b, void *c)
{
    profiler **slot = &PYTHON_FIELD(profiler *, PY(PyThreadState_Get)(), thread_profiler),
             *earlier = *slot;
    void *result = ORIGINAL(set_profile)(module, a, b, c);
    if (!earlier && *slot) {
        new_profiler = *slot;
        *slot = skip_first_return;
    }
    return result;
}

static void wrap_set_profile(void)
{
    void *function = PY(PySys_GetObject)("setprofile");
    if (set_profile || !function || python_type_of(function) != PY(PyCFunction_Type))
        return;
    struct method_entry *entry = ((struct builtin_function *)python_body_of(function))->entry;
    set_profile = entry->function;
    patch_pointer(&entry->function, set_profile_quietly);
}

static bool subscribe(void *monitoring, int tool)
{
    long all = 0;
    for (size_t i = 0; i < COUNT_OF(EVENTS); i++) {
        long event =
            python_listen(monitoring, tool,
                          methods_want.disowned_objects ? &EVENTS[i].disowning : &EVENTS[i].plain);
        if (!event)
            return false;
        all |= event;
    }
    return python_succeeded(PY(PyObject_CallMethod)(monitoring, "set_events", "il", tool, all));
}

bool monitoring_install(void)
{
    void *monitoring = PY(PySys_GetObject)("monitoring");
    none = PY(_Py_NoneStruct);
    wrap_set_profile();
    own_tool = 0;
    disable = monitoring ? PY(PyObject_GetAttrString)(monitoring, "DISABLE") : NULL;
    for (size_t i = 0; disable && i < COUNT_OF(TOOL_IDS); i++)
        if (python_succeeded(
                PY(PyObject_CallMethod)(monitoring, "use_tool_id", "is", TOOL_IDS[i], "cutaway")))
            return subscribe(monitoring, own_tool = TOOL_IDS[i]);
    return python_succeeded(NULL);
}

void monitoring_remove(void)
{
    void *monitoring = PY(PySys_GetObject)("monitoring");
    if (!own_tool || !monitoring)
        return;
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "set_events", "ii", own_tool, 0));
    python_succeeded(PY(PyObject_CallMethod)(monitoring, "free_tool_id", "i", own_tool));
    if (process_terms) /* Only one interpreter has it, and the id may soon be the program's. */
        own_tool = 0;
}
