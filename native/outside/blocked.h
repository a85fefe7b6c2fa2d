/* Of a blocked thread, the kernel tells only the stack pointer and the pc. */
#pragma once

#include "outside/target.h"

static inline struct registers blocked_registers(uintptr_t sp, uintptr_t pc)
{
    struct registers registers;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers.value[i] = UNKNOWN_REGISTER;
    registers.value[REGISTER_SP] = sp;
    registers.value[REGISTER_PC] = pc;
    return registers;
}

/* Goes on with a stack that ends at its first frame, for want of the link register. */
void blocked_complete(struct target *target, const struct registers *registers,
                      struct native_stack *stack);
