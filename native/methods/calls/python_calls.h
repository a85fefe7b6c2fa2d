/* What the two ways to probe Python share: sys.monitoring from 3.12, the evaluator's hook before.
 */
#pragma once

#include "agent/capture/python_api.h"
#include "methods/calls/probe.h"

/* What follows the header of a PyCFunctionObject, and of a method descriptor. */
struct builtin_function {
    struct method_entry *entry;
    void *self, *module;
};
struct method_descriptor {
    void *type, *name, *qualified_name;
    struct method_entry *entry;
};

struct python_call {
    uintptr_t frame,
        caller; /* The first is 0 for a built-in, and the second if it is not probed. */
    void *builtin;
};

call_namer name_python_call, name_builtin_call;

/* As builtin_key, for an object whose type is not the interpreter's. */
uintptr_t extension_function_key(void *callable);

/* What identifies a built-in or extension function, or 0 for any other object. */
HOT uintptr_t builtin_key(void *callable)
{
    void *type = python_type_of(callable);
    if (type == PY(PyCFunction_Type) || type == PY(PyCMethod_Type))
        return (uintptr_t)((struct builtin_function *)python_body_of(callable))->entry;
    if (type == PY(PyMethodDescr_Type))
        return (uintptr_t)((struct method_descriptor *)python_body_of(callable))->entry;
    return python_has_data_at(type) ? 0 : extension_function_key(callable);
}

/* Whether --include and --exclude let a frame's code be probed. */
bool python_frame_is_wanted(uintptr_t frame);

static inline uintptr_t builtin_token(uintptr_t caller)
{
    return caller + 1;
}

/* The code's address is part of it, since later code may overlap the place of one that is freed. */
static inline uintptr_t site_in(uintptr_t frame)
{
    return frame ? join_halves(PYTHON_FIELD(uint32_t, frame, frame_code),
                               PYTHON_FIELD(uint32_t, frame, frame_instruction) + 1)
                 : 0;
}

void calls_follow_old_frames(struct calls *calls, uintptr_t caller);

HOT void mind_old_calls(struct calls *calls, uintptr_t caller)
{
    if (__builtin_expect(caller != calls->top->token, 0) &&
        (calls->lacks_old_calls || calls->top->is_old))
        calls_follow_old_frames(calls, caller);
}

HOT bool enter_python(struct calls *calls, enum probe_kind kind, uintptr_t frame, uintptr_t caller)
{
    struct python_call context = {.frame = frame,
                                  .caller = caller == calls->top->token ? caller : 0};
    struct call call = {.callee = untagged(PYTHON_FIELD(uintptr_t, frame, frame_code)),
                        .site = site_in(context.caller)};
    return calls_enter(calls, kind, frame, call, name_python_call, &context);
}

/* A built-in is probed where its caller is. */
HOT bool enter_builtin(struct calls *calls, void *builtin, uintptr_t key, uintptr_t caller)
{
    mind_old_calls(calls, caller);
    return caller && caller == calls->top->token &&
           calls_enter(calls, PROBE_BUILTIN, builtin_token(caller),
                       (struct call){.callee = key, .site = site_in(caller)}, name_builtin_call,
                       &(struct python_call){.caller = caller, .builtin = builtin});
}
