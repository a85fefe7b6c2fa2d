/* The table of functions that every Go module carries for its own runtime, stripped or not, from
 * Go 1.18 on. src/cutaway/symbols/go.py reads names and lines from the same. */
#pragma once

#include "walk/unwind/image.h"

struct go_table {
    uintptr_t start, end; /* 0 if there is none */
    uintptr_t text;       /* what the functions' addresses count from */
};

/* Searches the image's data for the runtime's description of the module. */
struct go_table go_table_find(struct memory *memory, const struct image *image);

struct go_function {
    uintptr_t entry, end;
    uintptr_t name, frame_sizes;
    bool writes_sp; /* other than by a fixed amount */
};

bool go_function_at(struct memory *memory, const struct go_table *table, uintptr_t pc,
                    struct go_function *function);
/* A slow search, through all of them. */
bool go_function_named(struct memory *memory, const struct go_table *table, const char *name,
                       struct go_function *function);
bool go_function_is(struct memory *memory, const struct go_function *function, const char *name);
/* How far the function has moved the stack pointer by then, or a negative number. */
int32_t go_frame_bytes(struct memory *memory, const struct go_function *function, uintptr_t pc);
