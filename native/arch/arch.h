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
#elif defined(__aarch64__)
#include "arch/aarch64/borrowing.h"
#include "arch/aarch64/effects.h"
#include "arch/aarch64/go.h"
#include "arch/aarch64/instructions.h"
#include "arch/aarch64/platform.h"
#include "arch/aarch64/registers.h"
#include "arch/aarch64/traced.h"
#else
#error "Cutaway supports x86-64 and aarch64 only"
#endif
