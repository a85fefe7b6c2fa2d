/* From a thread's native and Python frames to a stack id in the spool. */
#pragma once

#include "walk/cpython/frames.h"
#include "walk/unwind/unwind.h"

enum { DEEPEST_STACK = 8192 };

/* No evaluator has a larger C frame; an anchor further away is on some other stack. */
enum { LARGEST_EVALUATOR_FRAME = 1 << 16 };

/* The interpreter's own C functions make many stacks of each one that a user can tell apart. */
enum detail { EVERY_FRAME, WITHOUT_INTERPRETER };

struct merged_frame {
    uint64_t frame, stack;
    uint32_t offset_in_function;
};

static inline uint64_t stack_id(uint64_t parent, uint64_t frame)
{
    return digest_add(parent, frame);
}

/* For a stack's id or fingerprint as a key: what was kept under it in earlier editions is stale. */
static inline uint64_t stack_in_edition(uint64_t key)
{
    return key + spool_stack_edition() * GOLDEN_MULTIPLIER;
}

/* What a thread's frames stand under while it works for another. All zero, they are a stack of
 * their own. */
struct footing {
    uint64_t base;
    /* The Python frame from which they count, or 0 for all. Without it, the base does not apply. */
    uintptr_t root_frame;
};

/* As a root frame: whichever Python frame is outermost. */
enum { OUTERMOST_FRAME = 1 };

/* `scratch` has room for the frames of both, and two more. */
uint64_t stack_write(struct spool_writer *writer, const struct native_stack *native,
                     const struct python_stack *python, enum detail detail, struct footing footing,
                     struct merged_frame *scratch);

/* Begins to load what stack_is_written will need, which is seldom in any cache. */
void stack_foresee(uint64_t stack);
bool stack_is_written(uint64_t stack);
bool stack_write_node(struct spool_writer *writer, const struct node_record *node);
