#include "walk/cpython/frames.h"

enum { MOST_INTERPRETERS = 1 << 10, MOST_THREADS = 1 << 16, LARGEST_STATE = 512 };
enum { MOST_LOCALS = 256 };

intptr_t python_bytecode_offset(struct python_reader reader, uintptr_t frame, uintptr_t code)
{
    const struct offsets *at = &reader.python->at;
    if (reader.python->minor == 10)
        return 2 * (intptr_t)(int32_t)memory_u32(reader.memory, frame + at->frame_instruction);
    uintptr_t start = code + at->code_bytecode;
    uint32_t copy =
        at->frame_bytecode_copy ? memory_u32(reader.memory, frame + at->frame_bytecode_copy) : 0;
    if (copy) /* Free-threaded builds give each thread bytecode of its own to specialise. */
        start =
            python_word(reader, python_word(reader, code, at->code_bytecode_copies), 8 + 8 * copy);
    return (intptr_t)(python_word(reader, frame, at->frame_instruction) - start);
}

bool python_append_frame(const struct python_walk *walk, uintptr_t frame,
                         struct python_stack *stack)
{
    struct python_reader reader = walk->reader;
    const struct offsets *at = &reader.python->at;
    uintptr_t address = untagged(python_word(reader, frame, at->frame_code));
    struct code code;
    if (stack->count == stack->capacity ||
        !code_identify(reader, walk->known_code, walk->writer, address, frame, &code))
        return false;
    intptr_t offset = python_bytecode_offset(reader, frame, address);
    if (offset < -2 || offset > (intptr_t)code.size)
        return stack->count == 0;
    if (reader.python->minor > 10 && offset < (intptr_t)code.first_traceable &&
        memory_byte(reader.memory, frame + at->frame_owner) != OWNED_BY_GENERATOR)
        return true;
    stack->frames[stack->count++] = (struct python_frame){
        .frame = make_frame(FRAME_PYTHON, code.id, offset < 0 ? 0 : (uint64_t)offset),
        .address = frame,
        .role = code.role};
    return true;
}

/* Appends one run of the evaluator, and moves `frame` past it. Returns the run's entry frame, which
 * from 3.12 is a dummy on the C stack, or 0 if the chain is broken. */
static uintptr_t walk_run(const struct python_walk *walk, uintptr_t *frame,
                          struct python_stack *stack)
{
    struct python_reader reader = walk->reader;
    const struct offsets *at = &reader.python->at;
    for (size_t step = 0; *frame && step < 2 * stack->capacity; step++) {
        uintptr_t current = *frame;
        *frame = python_word(reader, current, at->frame_previous);
        if (memory_byte(reader.memory, current + at->frame_owner) >= FIRST_ENTRY_OWNER)
            return current;
        if (!python_append_frame(walk, current, stack))
            return 0;
        if (at->frame_is_entry && memory_byte(reader.memory, current + at->frame_is_entry))
            return current;
    }
    return 0;
}

static void anchor_run(struct python_stack *stack, size_t run_start, uintptr_t anchor)
{
    if (stack->count > run_start)
        stack->frames[stack->count - 1].anchor = anchor;
}

/* 3.13 and later: one chain, with an entry frame after each run. */
static bool walk_entry_frames(const struct python_walk *walk, uintptr_t state,
                              struct python_stack *stack)
{
    uintptr_t frame = python_word(walk->reader, state, walk->reader.python->at.thread_frame);
    for (size_t step = 0; frame && step < stack->capacity; step++) {
        size_t run_start = stack->count;
        uintptr_t entry = walk_run(walk, &frame, stack);
        if (!entry) /* greenlet ends its chains without an entry frame. */
            return !frame && stack->count > run_start && stack->count < stack->capacity;
        anchor_run(stack, run_start, entry);
    }
    return !frame;
}

/* 3.11 and 3.12: a chain of cframes, each pointing at the innermost frame of its run. */
static bool walk_cframes(const struct python_walk *walk, uintptr_t state,
                         struct python_stack *stack)
{
    struct python_reader reader = walk->reader;
    const struct offsets *at = &reader.python->at;
    uintptr_t cframe = python_word(reader, state, at->thread_cframe), outer;
    for (size_t step = 0; (outer = python_word(reader, cframe, at->cframe_previous)); step++) {
        size_t run_start = stack->count;
        uintptr_t frame = python_word(reader, cframe, at->cframe_frame);
        uintptr_t caller = python_word(reader, outer, at->cframe_frame);
        bool is_empty = !frame;
        uintptr_t entry = walk_run(walk, &frame, stack);
        /* 3.11's throw() links the generators that it passes through, still marked as entries. */
        while (entry && frame && frame != caller &&
               memory_byte(reader.memory, entry + at->frame_owner) == OWNED_BY_GENERATOR)
            entry = walk_run(walk, &frame, stack);
        bool is_whole = entry;
        if (step == stack->capacity || stack->count == stack->capacity)
            return false;
        /* The evaluator links a new cframe before it fills it in. */
        if (step == 0 && (!is_whole || frame != caller))
            stack->count = run_start;
        else if (!is_whole && !is_empty)
            return false;
        anchor_run(stack, run_start, cframe);
        cframe = outer;
    }
    return true;
}

/* 3.10: a cframe for each frame, in two chains that do not point at each other. */
static bool walk_heap_frames(const struct python_walk *walk, uintptr_t state,
                             struct python_stack *stack)
{
    struct python_reader reader = walk->reader;
    const struct offsets *at = &reader.python->at;
    size_t first = stack->count, cframe_count = 0;
    bool was_trusting = reader.memory->trusting;
    uintptr_t frame = python_word(reader, state, at->thread_frame);
    for (size_t step = 0;
         frame && step < stack->capacity && python_append_frame(walk, frame, stack); step++) {
        frame = python_word(reader, frame, at->frame_previous);
        /* A frame owns a reference to its caller's, and checking each would cost a system call. */
        reader.memory->trusting =
            was_trusting || (reader.memory->is_own && stack->count - first >= 2);
    }
    reader.memory->trusting = was_trusting;

    uintptr_t innermost = python_word(reader, state, at->thread_cframe), cframe = innermost;
    /* The outermost cframe lies inside the state, and its own link is never initialised. */
    while (cframe_count <= stack->capacity && cframe - state > LARGEST_STATE &&
           (cframe = python_word(reader, cframe, at->cframe_previous)))
        cframe_count++;
    /* The chains differ in length for a few instructions around each call. And throw() links the
     * generators that it passes through without running them, which their saved stacks show. */
    size_t frame_count = stack->count - first;
    cframe = innermost;
    bool has_spare = cframe_count == frame_count + 1;
    if (has_spare)
        cframe = python_word(reader, cframe, at->cframe_previous);
    size_t surplus = frame_count > cframe_count ? frame_count - cframe_count : 0;
    for (size_t i = first; i < stack->count && cframe - state > LARGEST_STATE; i++) {
        uintptr_t depth = stack->frames[i].address + at->frame_stack_depth;
        if (surplus && (int32_t)memory_u32(reader.memory, depth) >= 0) {
            surplus--;
            continue;
        }
        stack->frames[i].anchor = cframe;
        if (has_spare)
            stack->frames[i].anchor_in_greenlet =
                i > first ? stack->frames[i - 1].anchor : innermost;
        cframe = python_word(reader, cframe, at->cframe_previous);
    }
    return !frame;
}

void python_walk_thread(const struct python_walk *walk, uintptr_t state, struct python_stack *stack)
{
    uint8_t minor = walk->reader.python->minor;
    stack->is_complete &= minor == 10   ? walk_heap_frames(walk, state, stack)
                          : minor <= 12 ? walk_cframes(walk, state, stack)
                                        : walk_entry_frames(walk, state, stack);
}

static bool has_frames(struct python_reader reader, uintptr_t state)
{
    const struct offsets *at = &reader.python->at;
    if (reader.python->minor == 10)
        return python_word(reader, state, at->thread_frame);
    if (at->thread_cframe)
        return python_word(reader, python_word(reader, state, at->thread_cframe),
                           at->cframe_previous);
    uintptr_t frame = python_word(reader, state, at->thread_frame);
    return python_word(reader, frame, at->frame_previous);
}

size_t python_find_states(struct python_reader reader, uintptr_t pthread, uintptr_t *states,
                          size_t capacity)
{
    const struct offsets *at = &reader.python->at;
    size_t count = 0, visited = 0;
    uintptr_t interpreter = python_word(reader, reader.python->runtime, at->runtime_interpreters);
    for (int i = 0; interpreter && i < MOST_INTERPRETERS && count < capacity; i++) {
        uintptr_t state = python_word(reader, interpreter, at->interpreter_threads);
        /* Up to 3.11, the state of a thread that is about to start carries its creator's id. */
        for (; state && visited++ < MOST_THREADS;
             state = python_word(reader, state, at->thread_next))
            if (python_word(reader, state, at->thread_id) == pthread && has_frames(reader, state)) {
                states[count++] = state;
                break;
            }
        interpreter = python_word(reader, interpreter, at->interpreter_next);
    }
    return count;
}

bool python_is_collecting(struct python_reader reader, uintptr_t state)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t interpreter = python_word(reader, state, at->thread_interpreter);
    return memory_u32(reader.memory, interpreter + at->interpreter_gc + at->gc_collecting) == 1;
}

uintptr_t python_local_named(struct python_reader reader, uintptr_t frame, const char *name)
{
    struct sequence names =
        python_sequence(reader, python_word(reader, python_code_of(reader, frame),
                                            reader.python->at.code_local_names));
    for (uint32_t index = 0; index < names.count && index < MOST_LOCALS; index++) {
        if (!text_equals(python_text(reader, sequence_item(reader, names, index)), name))
            continue;
        uintptr_t value = python_local(reader, frame, index);
        return python_is_built_in(reader, value, "cell") ? python_body_word(reader, value, 0)
                                                         : value;
    }
    return 0;
}

uintptr_t python_caller(struct python_reader reader, uintptr_t frame)
{
    const struct offsets *at = &reader.python->at;
    do
        frame = python_word(reader, frame, at->frame_previous);
    while (frame && at->frame_owner &&
           memory_byte(reader.memory, frame + at->frame_owner) >= FIRST_ENTRY_OWNER);
    return frame;
}
