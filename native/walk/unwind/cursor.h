/* Decodes DWARF's numbers from a bounded run of bytes. Reading past the end sets `failed`. */
#pragma once

#include "base/memory.h"

struct cursor {
    const uint8_t *at, *end;
    uintptr_t address; /* of `at`, in the program */
    bool failed;
};

static inline struct cursor cursor_over(struct memory *memory, uintptr_t address, size_t size)
{
    const uint8_t *bytes = memory_view(memory, address, size);
    return (struct cursor){
        .at = bytes, .end = bytes ? bytes + size : NULL, .address = address, .failed = !bytes};
}

static inline bool cursor_has_more(const struct cursor *cursor)
{
    return !cursor->failed && cursor->at < cursor->end;
}

static inline bool cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (cursor->failed || size > (uint64_t)(cursor->end - cursor->at)) {
        cursor->failed = true;
        return false;
    }
    cursor->at += size;
    cursor->address += size;
    return true;
}

static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
    uint64_t number = 0;
    if (cursor_skip(cursor, size))
        memcpy(&number, cursor->at - size, size);
    return number;
}

static inline int64_t sign_extend(uint64_t number, unsigned bits)
{
    return bits >= 64 ? (int64_t)number : (int64_t)(number << (64 - bits)) >> (64 - bits);
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
    return sign_extend(cursor_unsigned(cursor, size), 8 * (unsigned)size);
}

static inline uint64_t cursor_leb(struct cursor *cursor, bool is_signed)
{
    uint64_t number = 0, byte;
    unsigned bits = 0;
    do {
        byte = cursor_unsigned(cursor, 1);
        number |= (byte & 0x7f) << bits;
        bits += 7;
    } while (byte & 0x80 && bits < 64);
    return is_signed ? (uint64_t)sign_extend(number, bits) : number;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb(cursor, true);
}
