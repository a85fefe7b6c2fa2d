/* Selects the one file that knows the processor. */
#pragma once

#if defined(__x86_64__)
#include "base/x86_64.h"
#else
#error "Cutaway supports x86-64 only"
#endif
