/* Text handling that is safe in a signal handler and after vfork, as snprintf is not. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Returns the new end, like stpcpy. */
static inline char *append_hex(char *end, uint64_t number)
{
    for (int shift = (63 - __builtin_clzll(number | 1)) / 4 * 4; shift >= 0; shift -= 4)
        *end++ = "0123456789abcdef"[number >> shift & 15];
    *end = 0;
    return end;
}

static inline char *append_decimal(char *end, uint64_t number)
{
    if (number >= 10)
        end = append_decimal(end, number / 10);
    *end++ = (char)('0' + number % 10);
    *end = 0;
    return end;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
