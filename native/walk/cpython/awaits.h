/* Reads a suspended coroutine: the frames of its awaits, and the tasks that it waits for. */
#pragma once

#include "walk/cpython/frames.h"

enum generator_state { GENERATOR_NEW, GENERATOR_SUSPENDED, GENERATOR_BUSY_OR_DONE };

/* These take a generator, a coroutine or an asynchronous generator. */
enum generator_state generator_state_of(struct python_reader reader, uintptr_t generator);

static inline uintptr_t generator_frame_of(struct python_reader reader, uintptr_t generator)
{
    uint32_t offset = reader.python->at.generator_frame;
    return reader.python->minor == 10 ? python_word(reader, generator, offset) : generator + offset;
}

/* Fills an empty stack, which stays empty if the coroutine is not suspended. Returns the future
 * that its innermost frame awaits, or 0. */
uintptr_t awaits_walk(const struct python_walk *walk, uintptr_t coroutine,
                      struct python_stack *stack);

/* Shows `visit` each object that may be a task which those frames wait for. */
typedef void awaited_visitor(uintptr_t task, void *context);
void awaits_visit(struct python_reader reader, const struct python_stack *stack, uintptr_t future,
                  awaited_visitor *visit, void *context);

/* No header has the layout of a task, but its coroutine is among so many words of its body. */
uint32_t task_word_count(struct python_reader reader, uintptr_t task);
