/* A frame is its kind, then a module or code id, then an offset, in one word. */
#pragma once

#include "spool/format.h"

static inline uint64_t make_frame(enum frame_kind kind, uint64_t id, uint64_t offset)
{
    return (uint64_t)kind << FRAME_KIND_SHIFT | id << FRAME_ID_SHIFT | offset;
}

_Static_assert(KERNEL_TAG + 1 == 1 << (FRAME_KIND_SHIFT - SPACE_TAG_SHIFT),
               "the top of a kernel address is its tag");

/* For code that is in no module. */
static inline uint64_t make_address_frame(uint64_t space_tag, uint64_t address)
{
    return space_tag << SPACE_TAG_SHIFT | address % (1ul << SPACE_TAG_SHIFT);
}

/* That of its module or code. */
static inline uint32_t id_in_frame(uint64_t frame)
{
    return (frame >> FRAME_ID_SHIFT) % ID_LIMIT;
}

static inline enum frame_kind kind_of_frame(uint64_t frame)
{
    return (enum frame_kind)(frame >> FRAME_KIND_SHIFT);
}
