#include "walk/cpython/threads.h"

uintptr_t python_thread_name(struct python_reader reader, uintptr_t frame)
{
    struct items attributes = python_attributes(reader, python_local(reader, frame, 0));
    return items_find(reader, attributes, "_started") ? items_find(reader, attributes, "_name") : 0;
}

void python_record_thread_name(struct python_reader reader, struct spool_writer *writer,
                               uintptr_t frame, uint32_t thread_id, uint64_t *digest)
{
    struct text name = python_text(reader, python_thread_name(reader, frame));
    if (!name.characters.bytes)
        return;
    uint64_t previous = *digest;
    *digest = digest_of(name.characters.bytes, name.characters.size);
    if (*digest != previous)
        write_python_thread_name_fact(
            writer, (struct python_thread_name_fact){.thread = thread_id, .name = name});
}

uintptr_t python_gil_around(struct python_reader reader, uintptr_t address)
{
    enum { MOST_INTERPRETERS = 1024 };
    const struct offsets *at = &reader.python->at;
    uintptr_t gil = reader.python->runtime + at->runtime_gil;
    if (at->runtime_gil)
        return address - gil < at->gil_size ? gil : 0;
    uintptr_t interpreter = python_word(reader, reader.python->runtime, at->runtime_interpreters);
    for (int i = 0; interpreter && i < MOST_INTERPRETERS; i++) {
        gil = python_word(reader, interpreter, at->interpreter_gil);
        if (address - gil < at->gil_size)
            return gil;
        interpreter = python_word(reader, interpreter, at->interpreter_next);
    }
    return 0;
}

/* Each turn reads the clock into a local variable. */
uint64_t python_loop_turn(struct python_reader reader, const struct python_stack *stack)
{
    enum { LOCALS_SEARCHED = 10 };
    const struct offsets *at = &reader.python->at;
    for (size_t i = 1; i < stack->count; i++) {
        if (stack->frames[i].role != CODE_LOOP)
            continue;
        uint64_t turn = 0;
        for (uint32_t index = 0; index < LOCALS_SEARCHED; index++) {
            uintptr_t local = python_local(reader, stack->frames[i].address, index);
            if (python_word(reader, local, at->object_type) == reader.python->float_type)
                turn = mix(turn + python_word(reader, local, at->object_length));
        }
        return stack->frames[i - 1].role == CODE_CALLBACK ? turn : 0;
    }
    return 0;
}
