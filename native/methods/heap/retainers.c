#include "methods/heap/retainers.h"

#include "agent/capture/process.h"
#include "agent/method.h"
#include "methods/heap/account.h"
#include "methods/heap/graph_guard.h"
#include "methods/heap/graph_layouts.h"
#include "methods/heap/graph_native.h"
#include "methods/heap/graph_roots.h"
#include "methods/heap/graph_walk.h"
#include "methods/heap/growth.h"
#include "methods/heap/heap.h"

#include <errno.h>

void *PyImport_ImportModule(const char *name);
int PyDict_DelItemString(void *dict, const char *key);
void PyUnstable_GC_VisitObjects(int (*visit)(void *, void *), void *argument);

/* The process that started the recording's first interpreter. */
static uint32_t first_process;

static void search(void *unused)
{
    (void)unused;
    roots_add();
    native_add_the_rest();
}

static void find_main_file(void *file)
{
    *(uintptr_t *)file = roots_main_file();
}

static void capture(void)
{
    if (graph_begin()) {
        uintptr_t main_file = 0;
        guard_begin();
        guard_run(find_main_file, &main_file);
        bool is_done = guard_run(search, NULL);
        guard_end();
        if (is_done)
            graph_write(main_file);
    }
    walk_end();
    layouts_forget();
    graph_end();
}

static int capture_and_stop(void *object, void *argument)
{
    (void)object, (void)argument;
    capture();
    return 0;
}

static bool holds_gil(void)
{
    if (!own_python || !python_own_state || python_finalizer(own_python) || !PY(Py_IsInitialized)())
        return false;
    uintptr_t (*running_state)(void) = python_symbol(
        own_python->minor >= 13 ? "PyThreadState_GetUnchecked" : "_PyThreadState_UncheckedGet");
    return running_state && running_state() && running_state() == python_own_state();
}

void retainers_capture(void)
{
    if (!is_recording() || spool_is_closed() || !method_is_on(METHOD_MEMORY) ||
        settings.is_endless || heap_thread.is_inside || !process_owns_memory() || !holds_gil() ||
        /* A collection leaves objects half cleared. */
        python_is_collecting(tap_reader(), python_own_state()))
        return;
    int saved_errno = errno;
    heap_thread.is_inside = true;
    growth_settle(THIS_FRAME);
    bool is_held = growth_hold();
    if (own_python->is_free_threaded) /* It is the only public way to stop the other threads. */
        WITH_ERROR_SET_ASIDE(PY(PyUnstable_GC_VisitObjects)(capture_and_stop, NULL));
    else
        WITH_ERROR_SET_ASIDE(capture());
    if (is_held)
        growth_release();
    growth_disown();
    flag_lower(&heap_thread.is_inside);
    errno = saved_errno;
}

void retainers_end_process(void)
{
    if (is_recording() && (process_joined_late() || first_process == process_id() ||
                           accounts_live_bytes() >= SMALLEST_GRAPHED_CHILD))
        retainers_capture();
}

static void *at_exit(void *self, void *unused, void *third, void *fourth)
{
    (void)self, (void)unused, (void)third, (void)fourth;
    retainers_end_process();
    void *none = python_symbol("_Py_NoneStruct");
    PY(Py_IncRef)(none);
    return none;
}

static bool is_first_interpreter(void)
{
    struct known_id claim = known_find(FACT_HEAP_GRAPH);
    known_mark_told(claim);
    return !claim.is_told;
}

void retainers_await_exit(void)
{
    enum { METH_NOARGS = 4 };
    static const struct method_entry ENTRY = {
        .name = "cutaway_retainers", .function = at_exit, .flags = METH_NOARGS};
    if (settings.is_endless || PY(PyInterpreterState_Get)() != PY(PyInterpreterState_Main)())
        return;
    first_process = is_first_interpreter() ? process_id() : first_process;
    bool was_inside = heap_thread.is_inside;
    heap_thread.is_inside = true;
    /* The first to be registered is the last to run, while daemon threads still have frames. */
    void *module = PY(PyImport_ImportModule)("atexit");
    if (module) {
        python_succeeded(PY(PyObject_CallMethod)(module, "register", "N",
                                                 PY(PyCFunction_NewEx)(&ENTRY, NULL, NULL)));
        PY(PyDict_DelItemString)(
            PYTHON_FIELD(void *, PY(PyInterpreterState_Get)(), interpreter_modules), "atexit");
    }
    python_succeeded(module);
    heap_thread.is_inside = was_inside;
}
