/* Samples that name the very instruction which caused them, as Intel's PEBS does.
 *
 * The interrupt comes a little later, and only then is the stack copied. The kernel puts the
 * precise address among the registers, but depending on its version and the processor, the other
 * registers are of either moment. */
#pragma once

#include "walk/unwind/unwind.h"

/* Puts the frame of a precise address on a stack that was walked from the interrupt. */
void precise_set_leaf(struct native_stack *stack, struct native_frame leaf);
