/* Tells the code of CPython's JIT from other generated code. */
#pragma once

#include "walk/cpython/frames.h"
#include "walk/unwind/unwind.h"

struct jit_walk {
    struct address_space *space;
    void *context;
    struct memory *memory;
    const struct interpreter *python;
};

/* Makes the JIT's frames the interpreter's. Where they have led the walk astray, as they do up to
 * 3.14, it is taken up again in the evaluator. `sp` is the innermost frame's stack pointer. */
void jit_claim_frames(const struct jit_walk *walk, uintptr_t sp, struct native_stack *native,
                      const struct python_stack *python);
