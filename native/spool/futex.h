/* What is recorded of a futex, so that ingest can tell what it is used for. */
#pragma once

#include "base/memory.h"
#include "spool/format.h"

#include <linux/futex.h>

static inline bool futex_is_wait(int operation)
{
    int command = operation & FUTEX_CMD_MASK;
    return command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI;
}

static inline uint32_t futex_word_before(struct memory *memory, uintptr_t address)
{
    return memory_u32(memory, address - sizeof(uint32_t));
}

static inline enum futex_word futex_word(struct memory *memory, uintptr_t address,
                                         uint32_t expected)
{
    const uint32_t *word = memory_view(memory, address, sizeof *word);
    if (!word)
        return WORD_UNKNOWN;
    return *word > expected ? WORD_HIGHER : WORD_NO_HIGHER;
}
