/* With a link register, a table that lags behind the code still leads to a real return address, and
 * so to a stack that looks right and lacks a frame. Clang before 15 describes a prologue only at
 * its end, and no epilogue; assembly often describes nothing. */
#pragma once

#include "walk/unwind/eh_frame.h"

/* Whether the code before an instruction has moved a frame that the table may not know
 * of. */
bool table_may_lag(struct memory *memory, uintptr_t index, const struct unwind_entry *entry,
                   uintptr_t pc);
