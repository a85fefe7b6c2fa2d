/* A frame is its kind, then a module or code id, then an offset, in one word. */
#pragma once

#include "spool/format.h"

static inline uint64_t make_frame(enum frame_kind kind, uint64_t id, uint64_t offset)
{
    return (uint64_t)kind << FRAME_KIND_SHIFT | id << FRAME_ID_SHIFT | offset;
}
