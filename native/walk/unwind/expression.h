/* The DWARF expressions found in unwind tables: signal frames, stubs and realigned stacks. */
#pragma once

#include "walk/unwind/eh_frame.h"

/* `result` starts as the value on the expression's stack. */
bool expression_evaluate(struct memory *memory, const struct location *location,
                         const struct registers *registers, uintptr_t *result);
