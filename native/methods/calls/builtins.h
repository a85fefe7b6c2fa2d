/* Probes on built-in functions for 3.10 and 3.11, whose evaluator hook sees only Python frames.
 * Each function object gets a wrapper in the slot through which it is called. */
#pragma once

#include "methods/calls/python_calls.h"

/* `remove_probes` is for a wrapper that finds the recording over. */
void builtins_install(void (*remove_probes)(void));
/* For good. Each function object drops its wrapper when it is next called. */
void builtins_remove(void);
