#include "walk/cpython/awaits.h"

enum { WORD = sizeof(uintptr_t), CODE_UNIT = 2, MOST_TASK_WORDS = 40 };
/* A library's own frames between the one that joins tasks and the suspension. */
enum { JOIN_REACH = 4, DEEPEST_GATHERING = 8 };

/* Each keeps what it stands for in its first word. */
static const char *const WRAPPERS[] = {"async_generator_asend", "async_generator_athrow",
                                       "coroutine_wrapper", "anext_awaitable"};

static uint8_t raw_state(struct python_reader reader, uintptr_t generator)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t frame = generator_frame_of(reader, generator);
    if (reader.python->minor == 10)
        return frame ? memory_byte(reader.memory, frame + at->frame_state) : 0;
    return memory_byte(reader.memory, generator + at->generator_state);
}

enum generator_state generator_state_of(struct python_reader reader, uintptr_t generator)
{
    const struct offsets *at = &reader.python->at;
    uint8_t state = raw_state(reader, generator);
    if (state == at->state_created)
        return GENERATOR_NEW;
    return state == at->state_suspended || (at->state_awaiting && state == at->state_awaiting)
               ? GENERATOR_SUSPENDED
               : GENERATOR_BUSY_OR_DONE;
}

/* As opposed to a plain yield. Before 3.13, only the next instruction tells. */
static bool is_delegating(struct python_reader reader, uintptr_t generator, uintptr_t frame)
{
    enum { YIELD_FROM_310 = 72, RESUME_AFTER_YIELD_FROM = 2 };
    const struct offsets *at = &reader.python->at;
    if (reader.python->minor >= 13)
        return raw_state(reader, generator) == at->state_awaiting;
    if (raw_state(reader, generator) != at->state_suspended)
        return false;
    if (reader.python->minor > 10) {
        uintptr_t next = python_word(reader, frame, at->frame_instruction) + CODE_UNIT;
        return memory_byte(reader.memory, next + 1) >= RESUME_AFTER_YIELD_FROM;
    }
    uintptr_t code = python_code_of(reader, frame);
    uintptr_t next = python_word(reader, code, at->code_bytecode) + at->bytes_data +
                     (uintptr_t)python_bytecode_offset(reader, frame, code) + CODE_UNIT;
    return memory_byte(reader.memory, next) == YIELD_FROM_310;
}

static uintptr_t delegate_of(struct python_reader reader, uintptr_t frame)
{
    const struct offsets *at = &reader.python->at;
    uint8_t minor = reader.python->minor;
    uintptr_t end = python_word(reader, frame, at->frame_stack);
    if (minor == 10)
        end += WORD * memory_u32(reader.memory, frame + at->frame_stack_depth);
    else if (minor <= 13)
        end = frame + at->frame_locals + WORD * memory_u32(reader.memory, frame + at->frame_stack);
    /* From 3.15, an index lies above it. */
    return untagged(memory_word(reader.memory, end - (minor >= 15 ? 2 : 1) * WORD));
}

static bool is_generator(struct python_reader reader, uintptr_t object)
{
    const struct interpreter *python = reader.python;
    uintptr_t type = python_word(reader, object, python->at.object_type);
    return type && (type == python->coroutine_type || type == python->generator_type ||
                    type == python->async_generator_type);
}

static uintptr_t unwrapped(struct python_reader reader, uintptr_t object)
{
    for (size_t i = 0; i < COUNT_OF(WRAPPERS); i++)
        if (python_is_built_in(reader, object, WRAPPERS[i]))
            return python_body_word(reader, object, 0);
    return 0;
}

static void reverse(struct python_stack *stack)
{
    for (size_t i = 0; i < stack->count / 2; i++) {
        struct python_frame outer = stack->frames[i];
        stack->frames[i] = stack->frames[stack->count - 1 - i];
        stack->frames[stack->count - 1 - i] = outer;
    }
}

uintptr_t awaits_walk(const struct python_walk *walk, uintptr_t coroutine,
                      struct python_stack *stack)
{
    struct python_reader reader = walk->reader;
    uintptr_t future = 0, object = coroutine;
    for (size_t step = 0; object && step < stack->capacity; step++) {
        if (!is_generator(reader, object)) {
            bool is_future = python_is_built_in(reader, object, "FutureIter");
            future = is_future ? python_body_word(reader, object, 0) : 0;
            object = is_future ? 0 : unwrapped(reader, object);
            continue;
        }
        uintptr_t frame = generator_frame_of(reader, object);
        uintptr_t address = python_code_of(reader, frame);
        struct code code;
        if (generator_state_of(reader, object) == GENERATOR_BUSY_OR_DONE ||
            !code_identify(reader, walk->known_code, walk->writer, address, frame, &code))
            break;
        intptr_t offset = python_bytecode_offset(reader, frame, address);
        offset = offset < 0 || offset > (intptr_t)code.size ? 0 : offset;
        stack->frames[stack->count++] =
            (struct python_frame){.frame = make_frame(FRAME_PYTHON, code.id, (uint64_t)offset),
                                  .address = frame,
                                  .role = code.role};
        object = is_delegating(reader, object, frame) ? delegate_of(reader, frame) : 0;
    }
    reverse(stack);
    return future;
}

struct visit {
    struct python_reader reader;
    awaited_visitor *visit;
    void *context;
};

static void visit_future(const struct visit *asked, uintptr_t future, int depth)
{
    struct python_reader reader = asked->reader;
    if (!future || depth > DEEPEST_GATHERING)
        return;
    if (!python_type_is_named(reader, future, "_GatheringFuture")) {
        asked->visit(future, asked->context);
        return;
    }
    struct sequence children =
        python_sequence(reader, python_attribute(reader, future, "_children"));
    for (size_t i = 0, child; (child = sequence_item(reader, children, i)); i++)
        visit_future(asked, child, depth + 1);
}

static void visit_set(const struct visit *asked, uintptr_t set)
{
    struct items items = python_set_items(asked->reader, set);
    for (size_t i = 0; i < items.count; i++)
        visit_future(asked, items_key(asked->reader, items, i), 0);
}

void awaits_visit(struct python_reader reader, const struct python_stack *stack, uintptr_t future,
                  awaited_visitor *visit, void *context)
{
    const struct visit asked = {reader, visit, context};
    if (stack->count && stack->frames[stack->count - 1].role == CODE_MINDS_TASKS)
        return;
    visit_future(&asked, future, 0);
    for (size_t i = 0; i < stack->count && i < JOIN_REACH; i++) {
        uintptr_t frame = stack->frames[i].address;
        if (stack->frames[i].role != CODE_JOINS_TASKS)
            continue;
        /* From 3.12, wait_for awaits what it is given, and then has nothing more to say. */
        uintptr_t self = python_local_named(reader, frame, "self");
        if (!self && i > 0)
            return;
        visit_future(&asked, python_local_named(reader, frame, "fut"), 0);
        visit_set(&asked, python_local_named(reader, frame, "fs"));
        visit_set(&asked, python_attribute(reader, self, "_tasks"));
        visit_set(&asked, python_attribute(reader, self, "_todo"));
        visit_set(&asked, python_attribute(reader, self, "_children"));
        return;
    }
}

uint32_t task_word_count(struct python_reader reader, uintptr_t task)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t size = python_word(reader, python_word(reader, task, at->object_type), at->type_size);
    uintptr_t count = size > at->object_length ? (size - at->object_length) / WORD : 0;
    return count < MOST_TASK_WORDS ? (uint32_t)count : MOST_TASK_WORDS;
}
