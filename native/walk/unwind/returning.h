/* Where a frame's return address is: just below its end, or in the link register once the frame's
 * saved registers have been restored. And the return from a signal handler. */
#pragma once

#include "base/memory.h"

/* `registers` are the caller's, but for the pc. */
static inline bool take_return_address(struct memory *memory, struct registers *registers)
{
    uintptr_t *value = registers->value;
#if HAS_LINK_REGISTER
    (void)memory;
    value[REGISTER_PC] = plain_return_address(value[REGISTER_LR]);
    value[REGISTER_LR] = UNKNOWN_REGISTER; /* The call overwrote the caller's. */
    return value[REGISTER_PC] >= SMALLEST_PAGE && value[REGISTER_PC] % INSTRUCTION_ALIGNMENT == 0;
#else
    return memory_read(memory, value[REGISTER_SP] + RETURN_ADDRESS_OFFSET, &value[REGISTER_PC],
                       sizeof(uintptr_t));
#endif
}

/* Whether a caller's stack pointer can be that. A leaf with a link register may need no stack. */
static inline bool is_above_frame(uintptr_t callers_sp, uintptr_t sp, bool is_after_call)
{
    return callers_sp > sp || (HAS_LINK_REGISTER && !is_after_call && callers_sp == sp);
}

/* Turns the registers with which a handler returns into those of the code that it interrupted. */
static inline bool step_out_of_handler(struct memory *memory, struct registers *registers)
{
    const ucontext_t *context =
        memory_view(memory, registers->value[REGISTER_SP] + SIGNAL_CONTEXT_OFFSET,
                    offsetof(ucontext_t, uc_mcontext) + SIGNAL_REGISTERS_BYTES);
    if (!context || (uintptr_t)context % _Alignof(ucontext_t))
        return false;
    registers_from_signal(registers, context);
    return true;
}
