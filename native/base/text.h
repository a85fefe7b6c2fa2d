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

/* In lower case, up to the first other character. */
static inline uint64_t parse_hex(const char *text)
{
    static const char DIGITS[] = "0123456789abcdef";
    uint64_t number = 0;
    for (const char *digit; *text && (digit = strchr(DIGITS, *text)); text++)
        number = number * 16 + (uint64_t)(digit - DIGITS);
    return number;
}

/* Up to the first other character. */
static inline uint64_t parse_decimal(const char *text)
{
    uint64_t number = 0;
    for (; *text >= '0' && *text <= '9'; text++)
        number = number * 10 + (uint64_t)(*text - '0');
    return number;
}

static inline bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}
