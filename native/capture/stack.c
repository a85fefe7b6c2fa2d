#include "capture/stack.h"

#include "capture/modules.h"
#include "capture/python.h"

/* No evaluator has a larger C frame; an anchor further away is on some other stack. */
enum { LARGEST_EVALUATOR_FRAME = 1 << 16 };

/* The stacks already in the spool. One that is forgotten is merely written again. */
static _Atomic uint64_t written[1 << 17][2];

static size_t run_end(const struct python_stack *python, size_t start)
{
    while (start < python->count && !python->frames[start].anchor)
        start++;
    return start;
}

/* Places each run of Python frames under the native frame whose stack range holds its anchor. */
static size_t merge(const struct native_stack *native, const struct python_stack *python,
                    enum detail detail, struct merged_frame *merged)
{
    size_t count = 0, next = 0, end = run_end(python, 0);
    for (size_t i = 0; i < native->count; i++) {
        const struct native_frame *frame = &native->frames[i];
        while (end < python->count &&
               frame->stack_end - python->frames[end].anchor - 1 < LARGEST_EVALUATOR_FRAME) {
            while (next <= end)
                merged[count++] = (struct merged_frame){.frame = python->frames[next++].frame};
            end = run_end(python, next);
        }
        /* The frame by which the interpreter was entered stays, to stand for all the others. */
        bool is_skipped = detail == WITHOUT_INTERPRETER && frame->role == ROLE_INTERPRETER &&
                          interpreter_code.size && i + 1 < native->count &&
                          (next < python->count || frame[1].role == ROLE_INTERPRETER);
        if (frame->role != ROLE_AGENT && !is_skipped)
            merged[count++] = (struct merged_frame){frame->frame, 0, frame->offset_in_function};
        if (next == python->count && !python->is_complete)
            break; /* Native callers beyond this would seem to have called these frames. */
    }
    const struct merged_frame cut = {.frame = make_frame(FRAME_MARKER, 0, MARKER_CUT)};
    if (!native->is_complete && (next < python->count || python->is_complete))
        merged[count++] = cut;
    while (next < python->count)
        merged[count++] = (struct merged_frame){.frame = python->frames[next++].frame};
    if (!python->is_complete)
        merged[count++] = cut;
    return count;
}

static _Atomic uint64_t *written_pair(uint64_t stack)
{
    return written[stack % COUNT_OF(written)];
}

static bool is_written(uint64_t stack)
{
    _Atomic uint64_t *pair = written_pair(stack);
    return pair[0] == stack || pair[1] == stack;
}

static bool write_node(struct spool_writer *writer, const struct node_record *node)
{
    if (!spool_write(writer, node))
        return false;
    _Atomic uint64_t *pair = written_pair(node->stack);
    atomic_store_explicit(&pair[pair[0] ? node->stack >> 63 | !pair[1] : 0], node->stack,
                          memory_order_release);
    return true;
}

uint64_t stack_extend(uint64_t parent, uint64_t frame)
{
    struct node_record node = {RECORD_NODE, .stack = stack_id(parent, frame), parent, frame};
    struct lane *lane = is_written(node.stack) ? NULL : lane_borrow();
    if (lane) {
        write_node(&lane->writer, &node);
        lane_return(lane);
    }
    return node.stack;
}

static uint64_t intern(struct spool_writer *writer, struct merged_frame *frames, size_t count)
{
    uint64_t stack = 0;
    for (size_t i = count; i-- > 0;)
        frames[i].stack = stack = stack_id(stack, frames[i].frame);
    size_t new_count = 0;
    while (new_count < count && !is_written(frames[new_count].stack))
        new_count++;
    /* Callers go first, so a stack that counts as written is whole even after a kill. */
    for (size_t i = new_count; i-- > 0;) {
        struct node_record node = {.type = RECORD_NODE,
                                   .offset_in_function = frames[i].offset_in_function,
                                   .stack = frames[i].stack,
                                   .parent = i + 1 < count ? frames[i + 1].stack : 0,
                                   .frame = frames[i].frame};
        if (!write_node(writer, &node))
            break;
    }
    return stack;
}

static void trust_stack(struct lane *lane, const struct thread *thread, uintptr_t sp)
{
    /* Coroutines and signal handlers run on stacks of their own, whose bounds are unknown. */
    if (thread->stack_top - sp < thread->stack_size) {
        lane->memory->stack_low = sp;
        lane->memory->stack_high = thread->stack_top;
    }
}

static uint64_t add_python(struct lane *lane, struct thread *thread, enum detail detail)
{
    python_capture(lane, thread);
    size_t count = merge(&lane->native, &lane->python, detail, lane->scratch->merged);
    return intern(&lane->writer, lane->scratch->merged, count);
}

uint64_t capture_stack(struct lane *lane, struct thread *thread, const struct registers *registers)
{
    trust_stack(lane, thread, registers->value[REGISTER_SP]);
    unwind_stack(&own_address_space, lane, lane->memory, *registers, &lane->native);
    return add_python(lane, thread, EVERY_FRAME);
}

/* Names the trail's frames, and leaves in `registers` where the walk goes on. */
static bool follow_trail(struct lane *lane, const struct trail *trail, enum detail detail,
                         struct registers *registers)
{
    for (const struct trail_step *step = &trail->steps[trail->count - 1]; step > trail->steps;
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
    registers->value[REGISTER_PC] = trail->steps[0].pc - 1;
    return true;
}

uint64_t capture_after_fingerprint(struct thread *thread, uint64_t fingerprint, enum detail detail)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return 0;
    struct registers registers = {{0}};
    registers_here(&registers);
    trust_stack(lane, thread, registers.value[REGISTER_SP]);
    bool was_walking = thread_set_walking(thread, true);
    if (!fingerprint || !follow_trail(lane, &thread->trail, detail, &registers))
        lane->native.count = 0;
    thread_set_walking(thread, was_walking);
    unwind_stack(&own_address_space, lane, lane->memory, registers, &lane->native);
    lane->memory->trusting = fingerprint != 0; /* It has just followed the same pointers. */
    uint64_t stack = add_python(lane, thread, detail);
    lane_return(lane);
    return stack;
}

uint64_t capture_here(struct thread *thread, const struct frame_link *frame)
{
    static struct cache known_stacks;
    uint64_t fingerprint = shortcut_fingerprint(thread, frame, EVERY_FRAME), stack;
    if (fingerprint && cache_get(&known_stacks, fingerprint, &stack, sizeof stack))
        return stack;
    stack = capture_after_fingerprint(thread, fingerprint, EVERY_FRAME);
    if (fingerprint && stack)
        cache_put(&known_stacks, fingerprint, &stack, sizeof stack);
    return stack;
}
