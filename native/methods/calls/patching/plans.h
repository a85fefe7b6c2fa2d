/* Asking the recorder what to patch. src/cutaway/spool/patching.py says what passes. */
#pragma once

#include "spool/format.h"

#include <stdbool.h>
#include <stddef.h>

struct plan {
    struct plan_header header;
    const struct function_patch *patches;
    const uint32_t *fixups;
    const char *note, *code;
    size_t bytes;
};

/* `file` is a descriptor of the binary. Without an answer, the outcome says so. */
struct plan plan_fetch(long file, struct plan_request request);
void plan_release(struct plan *plan);
