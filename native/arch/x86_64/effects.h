/* What reading code needs to know of this processor. */
#pragma once

#include "arch/x86_64/registers.h"
/* After the registers. */
#include "arch/effects.h"

enum { LONGEST_ENCODING = 15, INSTRUCTION_ALIGNMENT = 1 };

/* The stack pointer at a call is a multiple of this, in code that follows the ABI. */
enum { CALL_ALIGNMENT = 16 };
