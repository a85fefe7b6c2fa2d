/* The Python frame walker, one for every supported version. */
#pragma once

#include "walk/cpython/code.h"

enum { OWNED_BY_GENERATOR = 1, FIRST_ENTRY_OWNER = 3 };

/* src/cutaway/dump/library.py has this layout too. */
struct python_frame {
    uint64_t frame;    /* as in the spool */
    uintptr_t address; /* of the interpreter's own frame */
    /* One run of the evaluator executes several frames, and leaves an object on the C stack. The
     * run's outermost frame has that object's address here, and the others 0. */
    uintptr_t anchor;
    /* 3.10 can have one such object too many: the innermost for a moment at each call, but the
     * outermost within a greenlet. This is the anchor in the second case, or 0. */
    uintptr_t anchor_in_greenlet;
    enum code_role role;
};

struct python_stack {
    struct python_frame *frames; /* innermost first */
    size_t capacity, count;
    bool is_complete;
};

struct python_walk {
    struct python_reader reader;
    struct cache *known_code;
    struct spool_writer *writer;
};

/* Appends the frames of a PyThreadState whose thread stands still. */
void python_walk_thread(const struct python_walk *walk, uintptr_t state,
                        struct python_stack *stack);

/* Appends one frame, unless it has not started: Python itself does not show those. Returns false if
 * it cannot be read. */
bool python_append_frame(const struct python_walk *walk, uintptr_t frame,
                         struct python_stack *stack);

static inline uintptr_t python_innermost_frame(struct python_reader reader, uintptr_t state)
{
    const struct offsets *at = &reader.python->at;
    return at->thread_frame ? python_word(reader, state, at->thread_frame)
                            : python_word(reader, python_word(reader, state, at->thread_cframe),
                                          at->cframe_frame);
}

/* Finds a thread's PyThreadState in each interpreter, newest interpreter first. */
size_t python_find_states(struct python_reader reader, uintptr_t pthread, uintptr_t *states,
                          size_t capacity);

/* The offset of the running instruction. It is out of range while the frame is half pushed. */
intptr_t python_bytecode_offset(struct python_reader reader, uintptr_t frame, uintptr_t code);

bool python_is_collecting(struct python_reader reader, uintptr_t state);

static inline uintptr_t python_local(struct python_reader reader, uintptr_t frame, uint32_t index)
{
    return untagged(python_word(reader, frame, reader.python->at.frame_locals + 8 * index));
}

/* The value of a local variable, or 0. */
uintptr_t python_local_named(struct python_reader reader, uintptr_t frame, const char *name);

/* The frame that called this one, or 0. */
uintptr_t python_caller(struct python_reader reader, uintptr_t frame);

static inline uintptr_t python_code_of(struct python_reader reader, uintptr_t frame)
{
    return untagged(python_word(reader, frame, reader.python->at.frame_code));
}
