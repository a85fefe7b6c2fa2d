/* Wraps the allocators for Python's objects and buffers, whose small blocks never reach malloc. */
#pragma once

/* Does nothing if they are wrapped. */
void python_allocators_wrap(void);
/* With the GIL. */
void python_allocators_unwrap(void);
