#include "walk/merge/merge.h"

#include "base/forgettable.h"

/* The stacks already in the spool. One that is forgotten is merely written again. */
static _Atomic uint64_t written[1 << 17][2];
FORGETTABLE(written);

static size_t run_end(const struct python_stack *python, size_t start)
{
    while (start < python->count && !python->frames[start].anchor)
        start++;
    return start;
}

static bool holds(const struct native_frame *frame, uintptr_t anchor)
{
    return frame->stack_end - anchor - 1 < LARGEST_EVALUATOR_FRAME;
}

/* There, the outermost anchor is greenlet's own, and so lies in no frame of the interpreter. */
static bool is_in_greenlet(const struct native_stack *native, const struct python_stack *python)
{
    const struct python_frame *outermost =
        python->count ? &python->frames[python->count - 1] : NULL;
    if (!outermost || !outermost->anchor_in_greenlet || !native->is_complete)
        return false;
    for (size_t i = 0; i < native->count; i++)
        if (holds(&native->frames[i], outermost->anchor))
            return native->frames[i].role != ROLE_INTERPRETER;
    return true;
}

/* Places each run of Python frames under the native frame whose stack range holds its anchor. */
static size_t merge(const struct native_stack *native, const struct python_stack *python,
                    enum detail detail, struct merged_frame *merged)
{
    size_t count = 0, next = 0, end = run_end(python, 0);
    bool in_greenlet = is_in_greenlet(native, python);
    for (size_t i = 0; i < native->count; i++) {
        const struct native_frame *frame = &native->frames[i];
        while (end < python->count &&
               holds(frame, in_greenlet ? python->frames[end].anchor_in_greenlet
                                        : python->frames[end].anchor)) {
            while (next <= end)
                merged[count++] = (struct merged_frame){.frame = python->frames[next++].frame};
            end = run_end(python, next);
        }
        /* The frame by which the interpreter was entered stays, to stand for all the others. */
        bool is_skipped = detail == WITHOUT_INTERPRETER && frame->role == ROLE_INTERPRETER &&
                          i + 1 < native->count &&
                          (next < python->count || frame[1].role == ROLE_INTERPRETER);
        if (frame->role != ROLE_AGENT && !is_skipped)
            merged[count++] = (struct merged_frame){
                .frame = frame->frame, .offset_in_function = frame->offset_in_function};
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

void stack_foresee(uint64_t stack)
{
    __builtin_prefetch(written_pair(stack));
}

bool stack_is_written(uint64_t stack)
{
    _Atomic uint64_t *pair = written_pair(stack);
    uint64_t mark = stack_in_edition(stack);
    return pair[0] == mark || pair[1] == mark;
}

bool stack_write_node(struct spool_writer *writer, const struct node_record *node)
{
    uint64_t mark = stack_in_edition(node->stack);
    if (!spool_write(writer, node))
        return false;
    _Atomic uint64_t *pair = written_pair(node->stack);
    /* An empty place if there is one, or else either, by a bit that did not choose the pair. */
    bool is_second = pair[0] && (!pair[1] || (int64_t)node->stack < 0);
    atomic_store_explicit(&pair[is_second], mark, memory_order_release);
    return true;
}

static uint64_t intern(struct spool_writer *writer, uint64_t base, struct merged_frame *frames,
                       size_t count)
{
    uint64_t stack = base;
    for (size_t i = count; i-- > 0;)
        frames[i].stack = stack = stack_id(stack, frames[i].frame);
    size_t new_count = 0;
    while (new_count < count && !stack_is_written(frames[new_count].stack))
        new_count++;
    /* Callers go first, so a stack that counts as written is whole even after a kill. */
    for (size_t i = new_count; i-- > 0;) {
        struct node_record node = {.type = RECORD_NODE,
                                   .offset_in_function = frames[i].offset_in_function,
                                   .stack = frames[i].stack,
                                   .parent = i + 1 < count ? frames[i + 1].stack : base,
                                   .frame = frames[i].frame};
        if (!stack_write_node(writer, &node))
            break;
    }
    return stack;
}

/* How many merged frames lie within the root frame, or 0 if it is not there. */
static size_t count_within(const struct python_stack *python, uintptr_t root_frame,
                           const struct merged_frame *merged, size_t count)
{
    if (root_frame == OUTERMOST_FRAME && python->count && python->is_complete)
        root_frame = python->frames[python->count - 1].address;
    for (size_t i = 0, next = 0; i < count && next < python->count; i++)
        if (kind_of_frame(merged[i].frame) == FRAME_PYTHON &&
            python->frames[next++].address == root_frame)
            return i + 1;
    return 0;
}

uint64_t stack_write(struct spool_writer *writer, const struct native_stack *native,
                     const struct python_stack *python, enum detail detail, struct footing footing,
                     struct merged_frame *scratch)
{
    size_t count = merge(native, python, detail, scratch);
    size_t within =
        footing.root_frame ? count_within(python, footing.root_frame, scratch, count) : count;
    return within ? intern(writer, footing.base, scratch, within)
                  : intern(writer, 0, scratch, count);
}
