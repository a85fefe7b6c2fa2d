/* Notes on code that has no file: its text in linecache, the class that it was written for, and
 * its notebook cell. All is read from memory, and nothing is called. */
#pragma once

#include "walk/cpython/objects.h"

struct running_code {

    uintptr_t address;
    uintptr_t frame; /* one that runs it, or 0 */
    struct text name, file;
};

/* A part that does not apply is zero. */
struct code_notes {
    struct generated_method_fact method;
    uint32_t cell_number;
    struct sequence lines;
    uint64_t text_digest;
};

/* `known` remembers the files that need no notes, and the texts that are in the spool. */
struct code_notes generated_describe(struct python_reader reader, struct cache *known,
                                     const struct running_code *code);
/* Tells apart code that differs only in its notes, such as the __init__ of two dataclasses. */
uint64_t generated_digest(const struct code_notes *notes);
bool generated_write(struct python_reader reader, struct cache *known, struct spool_writer *writer,
                     const struct code_notes *notes, uint32_t code_id);

/* The __file__ of an imported module. */
struct text generated_file_of_module(struct python_reader reader, struct text name);
