#include "methods/calls/python_calls.h"

#include "agent/capture/patterns.h"
#include "base/forgettable.h"
#include "methods/calls/calls.h"
#include "methods/calls/quicken.h"

#include <stdio.h>

/* Functions of these types live as long as their modules, so their addresses identify them. */
static const char *const LASTING_TYPES[] = {"numpy.ufunc", "numpy._ArrayFunctionDispatcher",
                                            "nanobind.nb_func", "nanobind.nb_method"};

/* Those from `innermost` outwards, or else all but so many. They count as no calls. */
static void enter_open_frames(struct calls *calls, uintptr_t innermost, size_t skipped)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return;
    python_capture(lane, this_thread);
    const struct python_frame *frames = lane->python.frames;
    /* The frame that is starting may be linked already. */
    if (innermost && lane->python.count && frames[0].address != innermost)
        skipped = 1;
    for (size_t i = lane->python.count; i-- > skipped;)
        if (enter_python(calls, PROBE_PYTHON, frames[i].address,
                         i + 1 < lane->python.count ? frames[i + 1].address : 0)) {
            calls->totals->calls--;
            calls->top->is_old = innermost && own_python->minor < 12;
        }
    lane_return(lane);
}

void calls_enter_open_frames(size_t skipped)
{
    struct calls *calls = calls_begin_probe();
    if (!calls)
        return;
    enter_open_frames(calls, 0, skipped);
    calls_end_probe(calls);
}

static bool is_within(uintptr_t frame, uintptr_t outer)
{
    while (frame && frame != outer)
        frame = PYTHON_FIELD(uintptr_t, frame, frame_previous);
    return frame;
}

/* Before 3.12, a frame that began without the evaluator's hook also ends without it. */
void calls_follow_old_frames(struct calls *calls, uintptr_t caller)
{
    while (calls->top->is_old && !is_within(caller, calls->top->token))
        calls_leave_top(calls, false);
    if (calls->lacks_old_calls && caller && !calls->top->token)
        enter_open_frames(calls, caller, 0);
    calls->lacks_old_calls = false;
}

uintptr_t extension_function_key(void *callable)
{
    void *type = python_type_of(callable);
    const char *name = PYTHON_FIELD(const char *, type, type_name);
    for (size_t i = 0; name[0] == 'n' && i < COUNT_OF(LASTING_TYPES); i++)
        if (strcmp(name, LASTING_TYPES[i]) == 0)
            return (uintptr_t)callable;
    bool is_cython = PYTHON_FIELD(ptrdiff_t, type, type_vectorcall) &&
                     !python_has_flag(callable, TYPE_IS_TYPE) && strstr(name, "cython_function");
    return is_cython ? (uintptr_t)((struct builtin_function *)python_body_of(callable))->entry : 0;
}

static void *type_defining(void *type, const struct method_entry *wanted)
{
    for (; type; type = PYTHON_FIELD(void *, type, type_base))
        for (struct method_entry *entry = PYTHON_FIELD(void *, type, type_methods);
             entry && entry->name; entry++)
            if (entry == wanted)
                return type;
    return NULL;
}

static void copy_attribute(void *object, const char *attribute, char *out)
{
    void *value = PY(PyObject_GetAttrString)(object, attribute);
    if (*python_utf8(value))
        snprintf(out, LONGEST_NAME, "%s", python_utf8(value));
    PY(Py_DecRef)(value);
    PY(PyErr_Clear)();
}

static void name_method(void *type, const struct method_entry *entry, char *module, char *name)
{
    const char *whole = PYTHON_FIELD(const char *, type, type_name), *dot = strrchr(whole, '.');
    if (dot)
        snprintf(module, LONGEST_NAME, "%.*s", (int)(dot - whole), whole);
    snprintf(name, LONGEST_NAME, "%s.%s", dot ? dot + 1 : whole, entry->name);
}

static void name_builtin(void *callable, char *module, char *name)
{
    void *type = python_type_of(callable);
    strcpy(module, "builtins");
    if (type == PY(PyMethodDescr_Type)) {
        const struct method_descriptor *descriptor = python_body_of(callable);
        name_method(descriptor->type, descriptor->entry, module, name);
        return;
    }
    const struct builtin_function *function = python_body_of(callable);
    void *self = python_has_data_at(type) ? function->self : NULL;
    void *owner = python_has_flag(self, TYPE_IS_TYPE) ? type_defining(self, function->entry) : NULL;
    if (owner || (self && (owner = type_defining(python_type_of(self), function->entry)))) {
        name_method(owner, function->entry, module, name);
    } else if (python_has_data_at(type)) {
        snprintf(name, LONGEST_NAME, "%s", function->entry->name);
        if (*python_utf8(function->module))
            snprintf(module, LONGEST_NAME, "%s", python_utf8(function->module));
    } else {
        if (strncmp(PYTHON_FIELD(const char *, type, type_name), "numpy.", 6) == 0)
            strcpy(module, "numpy");
        copy_attribute(callable, "__module__", module);
        copy_attribute(callable, "__name__", name);
        copy_attribute(callable, "__qualname__", name);
    }
}

static uint32_t identify_builtin(struct field module, struct field name)
{
    uint64_t digest = digest_add_field(digest_add_field(FACT_BUILTIN, module), name);
    return IDENTIFY(builtin, digest, .module = module, .name = name);
}

/* 0 if it is excluded. */
static uint32_t builtin_id(uintptr_t key, void *callable)
{
    static struct cache known;
    FORGETTABLE(known);
    uint32_t id = 0;
    if (cache_get(&known, key, &id, sizeof id))
        return id;
    char module[LONGEST_NAME], name[LONGEST_NAME] = "?", whole[2 * LONGEST_NAME];
    WITH_ERROR_SET_ASIDE(name_builtin(callable, module, name));
    snprintf(whole, sizeof whole, "%s.%s", module, name);
    id = selection_excludes(whole) ? 0 : identify_builtin(string_field(module), string_field(name));
    cache_put(&known, key, &id, sizeof id);
    return id;
}

bool python_frame_is_wanted(uintptr_t frame)
{
    char name[LONGEST_NAME];
    if (selection_is_empty() || (own_calls && own_calls->tree.is_scratch))
        return true;
    WITH_ERROR_SET_ASIDE(patterns_name_frame(frame, name));
    return selection_includes(name) && !selection_excludes(name);
}

static uint64_t site_frame(uintptr_t caller)
{
    if (!caller)
        return 0;
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    reader.memory->trusting = true;
    uintptr_t code = untagged(PYTHON_FIELD(uintptr_t, caller, frame_code));
    intptr_t offset = python_bytecode_offset(reader, caller, code);
    return offset < 0 ? 0
                      : make_frame(FRAME_PYTHON, python_code(code, caller).id, (uint64_t)offset);
}

struct named_call name_python_call(struct call call, void *context)
{
    const struct python_call *python = context;
    /* Even code that is not probed needs an id, so that its death is noticed. */
    const struct code code = python_code(call.callee, python->frame);
    if (!code.id || !python_frame_is_wanted(python->frame))
        return (struct named_call){0};
    static struct cache quickened;
    FORGETTABLE(quickened);
    bool is_quickened = true;
    if (own_python->minor == 11 && !cache_get(&quickened, code.serial, &is_quickened, 1)) {
        WITH_ERROR_SET_ASIDE(quicken_except_calls(call.callee, code.serial));
        cache_put(&quickened, code.serial, &is_quickened, 1);
    }
    void *name = PYTHON_FIELD(void *, call.callee, code_name);
    return (struct named_call){
        .frame = make_frame(FRAME_PYTHON, code.id, WHOLE_FUNCTION),
        .site_frame = site_frame(python->caller),
        .is_import = PY(PyUnicode_CompareWithASCIIString)(name, "_find_and_load") == 0,
        .is_local = code.seems_the_users};
}

struct named_call name_builtin_call(struct call call, void *context)
{
    const struct python_call *python = context;
    uint32_t id = builtin_id(call.callee, python->builtin);
    if (!id)
        return (struct named_call){0};
    return (struct named_call){.frame = make_frame(FRAME_PYTHON, id, WHOLE_FUNCTION),
                               .site_frame = site_frame(python->caller)};
}
