/* The program's handlers that block the agent's signal. A sample that falls in one arrives only
 * after it, and would pass for one of the code that was interrupted. */
#pragma once

#include <signal.h>

/* A stand-in that runs the handler and then tells the sampler, or else the handler itself. */
sighandler_t masking_handler_wrap(sighandler_t handler);
sighandler_t masking_handler_unwrap(sighandler_t handler);
