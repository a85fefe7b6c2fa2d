/* What reading code needs to know of this processor. */
#pragma once

#include "arch/aarch64/instructions.h"
#include "arch/aarch64/registers.h"
/* After the registers. */
#include "arch/effects.h"

enum { INSTRUCTION_ALIGNMENT = INSTRUCTION_BYTES };

/* Whether code starts by moving the stack pointer down. */
bool grows_stack(const uint8_t code[INSTRUCTION_BYTES]);

/* For code that ends in a computed jump: whether it is one of the linker's stubs, which leave for
 * another function. The stub that leads to the loader takes `pushed` bytes of stack along. */
enum { STUB_BYTES = 5 * INSTRUCTION_BYTES };
bool ends_linkers_stub(const uint8_t code[STUB_BYTES], int *pushed);
