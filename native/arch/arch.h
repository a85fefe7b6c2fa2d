/* Selects the one folder that knows the processor. */
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64/borrowing.h"
#include "arch/x86_64/effects.h"
#include "arch/x86_64/go.h"
#include "arch/x86_64/instructions.h"
#include "arch/x86_64/patching/patching.h"
#include "arch/x86_64/platform.h"
#include "arch/x86_64/registers.h"
#include "arch/x86_64/traced.h"
#else
#error "Cutaway supports x86-64 only"
#endif
