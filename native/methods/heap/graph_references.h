/* The references that an object holds, with the names under which it holds them. */
#pragma once

#include "methods/heap/graph_layouts.h"

struct held {
    uintptr_t object;
    uint32_t label;
    enum step_kind kind;
};

typedef void held_visitor(struct held held, void *argument);

struct reference_search {
    held_visitor *visit;
    void *argument;
    /* Whether the object is a dict of attributes or of globals. Other keys are never named. */
    bool is_namespace;
    /* For a closure's tuple: its function's code. */
    uintptr_t closure_code;
};

void references_visit(uintptr_t object, const struct layout *layout,
                      struct reference_search search);
/* The variables of a running frame. */
void references_visit_locals(uintptr_t frame, struct reference_search search);

/* Its type's name, and that of the code that it runs or the class that it is. */
uint32_t references_name_of(uintptr_t object, const struct layout *layout);
