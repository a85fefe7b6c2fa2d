#include "agent/capture/stack.h"

#include "agent/capture/modules.h"
#include "agent/capture/new_frames.h"
#include "agent/capture/python.h"
#include "agent/capture/shortcut.h"
#include "base/forgettable.h"
#include "walk/merge/jit.h"

uint64_t stack_extend(uint64_t parent, uint64_t frame)
{
    struct node_record node = {
        .type = RECORD_NODE, .stack = stack_id(parent, frame), .parent = parent, .frame = frame};
    struct lane *lane = stack_is_written(node.stack) ? NULL : lane_borrow();
    if (lane) {
        stack_write_node(&lane->writer, &node);
        lane_return(lane);
    }
    return node.stack;
}

static void trust_stack(struct lane *lane, const struct thread *thread, uintptr_t sp)
{
    /* Coroutines and signal handlers run on stacks of their own, whose bounds are unknown. */
    if (thread->stack_top - sp < thread->stack_size) {
        lane->memory->stack_low = sp;
        lane->memory->stack_high = thread->stack_top;
    }
}

static uint64_t add_python(struct lane *lane, struct thread *thread, uintptr_t sp,
                           enum detail detail)
{
    python_capture(lane, thread);
    jit_claim_frames(&(struct jit_walk){.space = &own_address_space,
                                        .context = lane,
                                        .memory = lane->memory,
                                        .python = own_python},
                     sp, &lane->native, &lane->python);
    modules_name_compiled_code(lane);
    return stack_write(&lane->writer, &lane->native, &lane->python,
                       interpreter_code.size ? detail : EVERY_FRAME, thread->footing,
                       lane->scratch->merged);
}

uint64_t capture_stack(struct lane *lane, struct thread *thread, const struct registers *registers)
{
    trust_stack(lane, thread, registers->value[REGISTER_SP]);
    unwind_stack(&own_address_space, lane, lane->memory, *registers, &lane->native);
    return add_python(lane, thread, registers->value[REGISTER_SP], EVERY_FRAME);
}

/* Names the trail's frames, and leaves in `registers` where the walk goes on. */
static bool follow_trail(struct lane *lane, const struct native_trail *trail, enum detail detail,
                         struct registers *registers)
{
    for (const struct native_step *step = &trail->steps[trail->count - 1]; step > trail->steps;
         step--) {
        struct native_frame *frame = &lane->native.frames[lane->native.count++];
        *frame = (struct native_frame){.stack_end = step[-1].sp, .role = ROLE_INTERPRETER};
        bool is_skipped = detail == WITHOUT_INTERPRETER && python_owns_code_at(step->pc) &&
                          python_owns_code_at(step[-1].pc);
        if (!is_skipped &&
            !unwind_name_caller(&own_address_space, lane, lane->memory, step->pc, frame))
            return false;
    }
    registers->value[REGISTER_SP] = trail->steps[0].sp;
    registers->value[REGISTER_FP] = trail->steps[0].fp;
    registers->value[REGISTER_PC] = trail->steps[0].pc;
    return true;
}

static uint64_t capture_whole(struct lane *lane, struct thread *thread, bool has_trails,
                              enum detail detail)
{
    struct registers registers = {{0}};
    registers_here(&registers);
    trust_stack(lane, thread, registers.value[REGISTER_SP]);
    lane->native.count = lane->python.count = 0;
    if (has_trails && follow_trail(lane, &thread->native_trail, detail, &registers)) {
        unwind_from_return(&own_address_space, lane, lane->memory, registers, &lane->native);
    } else {
        lane->native.count = 0;
        unwind_stack(&own_address_space, lane, lane->memory, registers, &lane->native);
    }
    lane->memory->trusting = has_trails; /* They have just followed the same pointers. */
    return add_python(lane, thread, registers.value[REGISTER_SP], detail);
}

uint64_t capture_after_fingerprint(struct thread *thread, uint64_t fingerprint, enum detail detail)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return 0;
    bool was_walking = thread_set_walking(thread, true);
    bool may_extend = fingerprint && detail == WITHOUT_INTERPRETER && new_frames_may_extend();
    uint64_t stack = may_extend ? new_frames_capture(lane, thread) : 0;
    stack = stack ? stack : capture_whole(lane, thread, fingerprint != 0, detail);
    if (may_extend)
        new_frames_remember(lane, thread);
    thread_set_walking(thread, was_walking);
    lane_return(lane);
    return stack;
}

uint64_t capture_here(struct thread *thread, const struct frame_link *frame)
{
    static struct cache known_stacks;
    FORGETTABLE(known_stacks);
    uint64_t fingerprint = shortcut_glance(thread, frame, EVERY_FRAME, WITH_TRAILS).fingerprint,
             stack;
    uint64_t key = stack_in_edition(fingerprint);
    if (fingerprint && cache_get(&known_stacks, key, &stack, sizeof stack))
        return stack;
    stack = capture_after_fingerprint(thread, fingerprint, EVERY_FRAME);
    if (fingerprint && stack)
        cache_put(&known_stacks, key, &stack, sizeof stack);
    return stack;
}
