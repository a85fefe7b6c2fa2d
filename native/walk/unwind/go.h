/* Steps through Go's frames, by the sizes in its table. A thread that runs Go has several stacks:
 * its own, on which C and the scheduler run, and the goroutine's. The functions that switch between
 * them leave the frame pointer alone, so that leads across. */
#pragma once

#include "arch/arch.h"
#include "walk/unwind/go_table.h"

enum go_kind {
    GO_PLAIN,
    GO_ROOT,          /* Whatever lies above it is left over from earlier. */
    GO_SWITCH,        /* It may be on another stack than its caller. */
    GO_CALLED_BY_C,   /* Its link ends its frame, as in C. */
    GO_INJECTED,      /* A signal handler made it seem to have been called. */
    GO_SIGNAL_RETURN, /* The kernel's record of the registers lies at the stack pointer. */
};

struct go_rule {
    enum go_kind kind;
    int32_t frame_bytes;
    uintptr_t entry;
};

/* False if that is no instruction of Go's. */
bool go_find_rule(struct memory *memory, const struct go_table *table, uintptr_t pc,
                  struct go_rule *rule);

/* Whether the caller stands at an instruction that is yet to run, and not after a call. */
static inline bool go_interrupts_caller(enum go_kind kind)
{
    return kind == GO_INJECTED || kind == GO_SIGNAL_RETURN;
}

/* 0 if the call that returns there is indirect, or there is none. */
uintptr_t go_callee_before(struct memory *memory, uintptr_t return_address);

/* Only GO_SWITCH needs the table. */
bool go_step(struct memory *memory, const struct go_table *table, struct go_rule rule,
             bool is_return_address, struct registers *registers);
