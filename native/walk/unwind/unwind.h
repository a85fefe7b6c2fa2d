/* The native stack walker: registers and a way to read memory in, frames out. */
#pragma once

#include "base/cache.h"
#include "walk/unwind/go_table.h"
#include "walk/unwind/image.h"

struct module {
    struct image image;
    uint32_t id;
    uint8_t role; /* copied to each of the module's frames */
    bool is_greenlet;
    struct go_table go;
};

/* Greenlets take turns on one stack, so what lies above their library's frames is left over from
 * another greenlet. A walk ends there. */
static inline bool is_path_of_greenlet(const char *path)
{
    return strstr(path, "/greenlet/_greenlet.");
}

struct address_space {
    /* The module whose code holds an address, or NULL. */
    const struct module *(*find_module)(void *context, uintptr_t address);
    /* Moves on when code is unloaded, which outdates every cached rule. */
    _Atomic uint16_t generation;
    struct cache *rules;
    uint16_t tag; /* for the frames of generated code */
};

struct native_frame {
    uint64_t frame;      /* as in the spool */
    uintptr_t stack_end; /* the frame's locals lie below this address; 0 if unknown */
    uintptr_t fp;        /* as the frame had it; 0 if unknown */
    uint32_t offset_in_function;
    uint8_t role;
};

struct native_stack {
    struct native_frame *frames; /* innermost first */
    size_t capacity, count;
    bool is_complete;
};

/* A step that needs only the stack and frame pointers. */
struct plain_step {
    enum { STEP_INTRICATE, STEP_FROM_SP, STEP_FROM_FP, STEP_LAST } kind;
    int32_t frame_offset;
    int32_t fp_saved_at_word, pc_saved_at_word; /* from the frame's end, or 0 if it is not saved */
};

/* The stack pointer of a frame that has its link at `fp`; or 0, if the step knows of no link. */
static inline uintptr_t plain_step_sp_by_link(struct plain_step step, uintptr_t fp)
{
    bool has_link = step.pc_saved_at_word && step.pc_saved_at_word == step.fp_saved_at_word + 1;
    return step.kind == STEP_FROM_SP && has_link
               ? fp - (uintptr_t)(step.fp_saved_at_word * 8) - (uintptr_t)step.frame_offset
               : 0;
}

struct plain_step unwind_plain_step(struct address_space *space, void *context,
                                    struct memory *memory, uintptr_t pc);

/* Names the frame that a return address lies in. False if no call leads there. */
bool unwind_name_caller(struct address_space *space, void *context, struct memory *memory,
                        uintptr_t return_address, struct native_frame *frame);

/* Appends to the stack. A caller's frame points into its call instruction, not at the return
 * address. */
void unwind_stack(struct address_space *space, void *context, struct memory *memory,
                  struct registers registers, struct native_stack *stack);

/* The same, for registers whose pc is a return address. */
void unwind_from_return(struct address_space *space, void *context, struct memory *memory,
                        struct registers registers, struct native_stack *stack);
