/* Whom the work is for. It is no method of its own, and runs beside all of them. */
#include "agent/capture/taps.h"
#include "agent/methods.h"
#include "methods/tasks/awaiting.h"
#include "methods/tasks/coroutines.h"
#include "methods/tasks/greenlets.h"
#include "methods/tasks/pools.h"
#include "methods/tasks/spans.h"
#include "methods/tasks/switching.h"

enum { LONGEST_MODULE_NAME = 64 };

static void announce(uintptr_t name_object, void (*tell)(const char *name))
{
    struct text text = python_text(tap_reader(), name_object);
    char name[LONGEST_MODULE_NAME] = "";
    if (text.width != 1 || text.characters.size >= sizeof name)
        return;
    memcpy(name, text.characters.bytes, text.characters.size);
    tell(name);
}

/* An import ends with the module's code, which is given to exec. */
TAP(execute)
{
    void *result = TAP_PASS_ON(execute);
    uintptr_t code = tap_argument(second, third, 0), globals = tap_argument(second, third, 1);
    if (!result || !globals || !strands_are_followed() ||
        (uintptr_t)python_type_of((void *)code) != own_python->code_type)
        return result;
    struct python_reader reader = tap_reader();
    struct items items = python_dict_items(reader, globals);
    if (items.count && text_equals(python_text(reader, items_key(reader, items, 0)), "__name__")) {
        methods_set_own_work(true);
        announce(items_value(reader, items, 0), methods_import_module);
        PY(PyErr_Clear)();
        methods_set_own_work(false);
    }
    return result;
}

static void begin_python(void)
{
    methods_set_own_work(true);
    tap_attribute(&execute, python_module("builtins"), "exec");
    spans_begin_python();
    methods_set_own_work(false);
}

static void for_each_module(void (*tell)(const char *name))
{
    void *modules = PY(PySys_GetObject)("modules"),
         *names = modules ? PY(PyDict_Keys)(modules) : NULL;
    struct sequence all = python_sequence(tap_reader(), (uintptr_t)names);
    for (size_t i = 0; i < all.count; i++)
        announce(sequence_item(tap_reader(), all, i), tell);
    python_succeeded(names);
}

static void enter_python(size_t skipped_frames)
{
    (void)skipped_frames;
    begin_python();
    methods_set_own_work(true);
    for_each_module(methods_import_module);
    methods_set_own_work(false);
    awaiting_note_start();
}

static void follow_work_of(const char *name)
{
    coroutines_import_module(name);
    greenlets_import_module(name);
    pools_import_module(name);
}

static void import_module(const char *name)
{
    /* Labels and blocks are right only if they go along with tasks and jobs. */
    static bool may_have_blocks;
    if (!settings.is_frugal) {
        follow_work_of(name);
        spans_import_module(name);
    } else if (may_have_blocks) {
        follow_work_of(name);
    } else if (strcmp(name, "cutaway") == 0) {
        may_have_blocks = true;
        for_each_module(follow_work_of);
    }
}

static enum interest start_function(const struct function_start *start)
{
    return spans_start_function(start, start->frame);
}

/* Only the thread itself changes its strand, so this needs no lock, and may be in a handler. */
static void begin_thread(void)
{
    if (process_terms)
        strand_leave_stale();
    if (strand_if_any())
        strand_enter(strand_if_any());
    else
        context_leave();
}

static void end_thread(void)
{
    if (!strand_if_any())
        return;
    strands_lock();
    struct strand *own = strand_of_thread();
    if (own)
        switching_end(own);
    strands_unlock();
    if (thread_is_recorded())
        context_leave();
}

static void forget_recording(void)
{
    strands_begin_process();
    strands_lock();
    strands_forget(switching_end);
    strands_unlock();
}

static const struct method TASKS = {.flag = METHOD_CPU | METHOD_CONTENTION | METHOD_CALLS |
                                            METHOD_MEMORY | METHOD_WALL,
                                    .begin_process = strands_begin_process,
                                    .begin_python = begin_python,
                                    .enter_python = enter_python,
                                    .import_module = import_module,
                                    .start_function = start_function,
                                    .end_function = spans_end_function,
                                    .begin_thread = begin_thread,
                                    .end_thread = end_thread,
                                    .forget_recording = forget_recording};
REGISTER_METHOD(TASKS);
