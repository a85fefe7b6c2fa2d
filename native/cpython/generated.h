/* Notes on code that has no file: its text in linecache, the class that it was written for, and
 * its notebook cell. All is read from memory, and nothing is called. */
#pragma once

#include "cpython/objects.h"

struct running_code {
    uint32_t id;
    uintptr_t address;
    uintptr_t frame; /* one that runs it, or 0 */
    struct text name, file;
};

/* `known` remembers the files that need no notes, and the texts that are in the spool. */
void generated_describe(struct python_reader reader, struct cache *known,
                        struct spool_writer *writer, const struct running_code *code);
