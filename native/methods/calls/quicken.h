/* 3.11 turns hot calls of built-ins into instructions that bypass the function object. */
#pragma once

#include <stdint.h>

/* Lets a code object specialise in every other way. */
void quicken_except_calls(uintptr_t code, uint32_t serial);
/* Lifts the exception, in all such code that is still alive. */
void quicken_calls_too(void);
