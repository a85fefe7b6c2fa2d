/* Ids that name tasks and spans. They need the GIL, and run none of the program's code. */
#pragma once

#include <stdint.h>

uint32_t name_of_frame(uintptr_t frame);

/* That of the function which a callable stands for, or else of its type. `arguments` is the tuple
 * that it will be given, or 0: a pool wraps the user's function in one of its own. */
uint32_t name_of_callable(uintptr_t callable, uintptr_t arguments);
uint32_t name_of_class(uintptr_t type);

/* These give 0 unless it is a function of the user's. */
uint32_t name_if_users(uintptr_t callable, uintptr_t arguments);
/* What the frame's function names with functools.wraps. 3.10 has no way from one to the other. */
uint32_t name_of_wrapped(uintptr_t frame);
