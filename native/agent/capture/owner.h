/* Whom a piece of work is for. The fields are those of a context's record, and 0 if they do not
 * apply. */
#pragma once

#include <stdint.h>

struct owner {
    uint32_t task, span, span_name, labels;
    uint8_t span_kind;
};
