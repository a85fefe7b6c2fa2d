/* What the interpreter's structs tell of a thread, besides its frames. */
#pragma once

#include "walk/cpython/frames.h"

/* The name of the threading.Thread whose method runs in a frame, or 0 if it is none. */
uintptr_t python_thread_name(struct python_reader reader, uintptr_t frame);
/* Records that name. `digest` remembers the last name, so that it is not recorded again. */
void python_record_thread_name(struct python_reader reader, struct spool_writer *writer,
                               uintptr_t frame, uint32_t thread_id, uint64_t *digest);

/* The GIL that a mutex or condition variable is part of, or 0. */
uintptr_t python_gil_around(struct python_reader reader, uintptr_t address);

/* While an asyncio loop runs a callback: a number that differs for each turn of the loop. Else 0.
 */
uint64_t python_loop_turn(struct python_reader reader, const struct python_stack *stack);
