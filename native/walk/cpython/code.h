/* Gives each code object an id, and copies it to the spool on first sight: it may soon be freed. */
#pragma once

#include "walk/cpython/roles.h"

struct code {
    uint32_t id;     /* Code objects that are alike share it. */
    uint32_t serial; /* this one's alone, in this process */
    uint8_t role;
    bool seems_the_users;
    uint32_t size, first_traceable; /* in bytes of bytecode */
};

/* `known` is keyed by address. In the program itself, its owner makes it forget a code object that
 * is freed. `frame` is one that runs it, or 0. */
bool code_identify(struct python_reader reader, struct cache *known, struct spool_writer *writer,
                   uintptr_t address, uintptr_t frame, struct code *code);
