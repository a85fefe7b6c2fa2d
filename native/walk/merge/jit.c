/* The JIT's instructions jump to each other, so they all run just below the evaluator's frame, past
 * a shim that saves some registers. Another compiler's code is reached through an extension's
 * functions, whose frames take more room than that. */
#include "walk/merge/jit.h"

#include "walk/merge/merge.h"

enum { FIRST_MINOR_WITH_JIT = 13, JIT_REACH = 320, WORD = sizeof(uintptr_t) };

/* A frame of the interpreter that is to be left out has no name, and so looks like an address. */
static bool is_generated(const struct native_frame *frame)
{
    return kind_of_frame(frame->frame) == FRAME_ADDRESS && frame->role != ROLE_INTERPRETER;
}

/* The nearest run of the evaluator leaves this address in its frame. */
static uintptr_t anchor_above(const struct python_stack *python, uintptr_t sp)
{
    for (size_t i = 0; i < python->count; i++)
        if (python->frames[i].anchor > sp)
            return python->frames[i].anchor;
    return 0;
}

/* Old return addresses lie about on the stack, and most of them follow a direct call. */
static bool is_called_indirectly(struct memory *memory, uintptr_t return_address)
{
    const uint8_t *call = memory_view(memory, return_address - LONGEST_CALL, LONGEST_CALL);
    return call && !memory_view(memory, direct_call_target(call, return_address), 1);
}

static bool is_link_above(const struct jit_walk *walk, uintptr_t fp, uintptr_t anchor)
{
    struct frame_link link;
    struct native_frame caller = {0};
    return fp > anchor && fp - anchor < LARGEST_EVALUATOR_FRAME &&
           memory_read(walk->memory, fp, &link, sizeof link) &&
           unwind_name_caller(walk->space, walk->context, walk->memory,
                              plain_return_address(link.return_address), &caller) &&
           !is_generated(&caller);
}

/* The JIT's code either leaves the evaluator's frame pointer in its register, or has saved it
 * between `sp` and `end`. The nearest link above the anchor is the evaluator's own. */
static uintptr_t evaluators_frame_pointer(const struct jit_walk *walk, uintptr_t in_register,
                                          uintptr_t sp, uintptr_t end, uintptr_t anchor)
{
    uintptr_t nearest = is_link_above(walk, in_register, anchor) ? in_register : UINTPTR_MAX;
    for (; sp < end; sp += WORD) {
        uintptr_t saved = memory_word(walk->memory, sp);
        if (saved < nearest && is_link_above(walk, saved, anchor))
            nearest = saved;
    }
    return nearest == UINTPTR_MAX ? UNKNOWN_REGISTER : nearest;
}

/* With a link register, the return address does not end the frame that saved it. The frame pointer
 * that lies beside it tells where the evaluator's begins. */
static bool place_evaluator(struct plain_step step, uintptr_t fp, uintptr_t end, uintptr_t anchor,
                            struct registers *registers)
{
    uintptr_t sp = plain_step_sp_by_link(step, fp);
    registers->value[REGISTER_SP] = sp;
    registers->value[REGISTER_FP] = fp;
    return sp - end <= JIT_REACH && anchor - sp < (uintptr_t)step.frame_offset;
}

/* Looks just above `sp` for the return address into the frame that holds the anchor, and gives that
 * frame's registers. `fp` is the frame pointer as the generated code has it. */
static bool find_evaluator(const struct jit_walk *walk, uintptr_t sp, uintptr_t fp,
                           uintptr_t anchor, struct registers *registers)
{
    for (uintptr_t end = sp + WORD; end <= sp + JIT_REACH && end <= anchor; end += WORD) {
        uintptr_t pc = plain_return_address(memory_word(walk->memory, end - WORD));
        struct native_frame frame = {0};
        if (!image_has_code_at(&walk->python->image, pc) ||
            !unwind_name_caller(walk->space, walk->context, walk->memory, pc, &frame) ||
            !is_called_indirectly(walk->memory, pc))
            continue;
        struct plain_step step =
            unwind_plain_step(walk->space, walk->context, walk->memory, pc - 1);
        registers->value[REGISTER_PC] = pc;
        if (HAS_LINK_REGISTER && step.kind == STEP_FROM_SP) {
            if (place_evaluator(step, memory_word(walk->memory, end - 2 * WORD), end, anchor,
                                registers))
                return true;
            continue;
        }
        registers->value[REGISTER_SP] = end;
        registers->value[REGISTER_FP] = step.kind == STEP_FROM_FP
                                            ? evaluators_frame_pointer(walk, fp, sp, end, anchor)
                                            : UNKNOWN_REGISTER;
        if (step.kind == STEP_FROM_SP ? end + (uintptr_t)step.frame_offset > anchor
                                      : registers->value[REGISTER_FP] != UNKNOWN_REGISTER)
            return true;
    }
    return false;
}

static bool is_just_below_evaluator(const struct native_stack *native, size_t index, uintptr_t sp,
                                    uintptr_t anchor)
{
    const struct native_frame *frame = &native->frames[index];
    return index + 1 < native->count && frame->stack_end - sp <= JIT_REACH &&
           frame->stack_end <= anchor && frame[1].role == ROLE_INTERPRETER &&
           frame[1].stack_end > anchor;
}

/* Returns whether the frame is the JIT's, and then leaves the evaluator as its caller. */
static bool reach_evaluator(const struct jit_walk *walk, uintptr_t sp, uintptr_t anchor,
                            struct native_stack *native, size_t index)
{
    struct native_frame *frame = &native->frames[index];
    walk->memory->trusting = false; /* The words that are tried may be anything. */
    bool has_shim = index + 1 < native->count && frame[1].role == ROLE_INTERPRETER;
    if (is_just_below_evaluator(native, index, sp, anchor) ||
        (has_shim && is_just_below_evaluator(native, index + 1, sp, anchor)))
        return true;
    struct registers registers = {{0}};
    if (!find_evaluator(walk, sp, frame->fp, anchor, &registers))
        return false;
    frame->stack_end = registers.value[REGISTER_SP];
    native->count = index + 1;
    unwind_from_return(walk->space, walk->context, walk->memory, registers, native);
    return true;
}

void jit_claim_frames(const struct jit_walk *walk, uintptr_t sp, struct native_stack *native,
                      const struct python_stack *python)
{
    if (!python->count || !walk->python || walk->python->minor < FIRST_MINOR_WITH_JIT)
        return;
    for (size_t i = 0; i < native->count && sp; sp = native->frames[i++].stack_end) {
        struct native_frame *frame = &native->frames[i];
        uintptr_t anchor = is_generated(frame) ? anchor_above(python, sp) : 0;
        if (anchor && reach_evaluator(walk, sp, anchor, native, i))
            *frame = (struct native_frame){.frame = make_frame(FRAME_MARKER, 0, MARKER_JIT),
                                           .stack_end = frame->stack_end,
                                           .role = ROLE_INTERPRETER};
    }
}
