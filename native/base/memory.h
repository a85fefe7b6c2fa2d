/* How the stack walkers read a program's memory: any address may turn out to be wild. */
#pragma once

#include "base/system.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct memory {
    /* The live part of the thread's stack, which needs no check. */
    uintptr_t stack_low, stack_high;
    /* The interpreter's static data, which needs none either. */
    uintptr_t static_low, static_high;
    /* Returns the bytes at an address, valid until the walk ends, or NULL. */
    const void *(*fetch)(struct memory *memory, uintptr_t address, size_t size);
    /* Set while following pointers in this process that it is known to keep valid. */
    bool trusting;
    bool is_own;
};

static inline const void *memory_view(struct memory *memory, uintptr_t address, size_t size)
{
    if (memory->trusting && address >= SMALLEST_PAGE)
        return (const void *)address;
    if (address >= memory->stack_low && address < memory->stack_high &&
        size <= memory->stack_high - address)
        return (const void *)address;
    return memory->fetch(memory, address, size);
}

static inline bool memory_read(struct memory *memory, uintptr_t address, void *out, size_t size)
{
    const void *bytes = memory_view(memory, address, size);
    if (bytes)
        memcpy(out, bytes, size);
    return bytes != NULL;
}

/* The word at an address, or 0 where there is none. */
static inline uintptr_t memory_word(struct memory *memory, uintptr_t address)
{
    uintptr_t word = 0;
    memory_read(memory, address, &word, sizeof word);
    return word;
}

static inline uint32_t memory_u32(struct memory *memory, uintptr_t address)
{
    uint32_t number = 0;
    memory_read(memory, address, &number, sizeof number);
    return number;
}

static inline uint8_t memory_byte(struct memory *memory, uintptr_t address)
{
    const uint8_t *byte = memory_view(memory, address, 1);
    return byte ? *byte : 0;
}

/* Copies a C string, cut to fit, and returns its length. */
static inline size_t memory_string(struct memory *memory, uintptr_t address, char *out, size_t size)
{
    size_t length = 0;
    while (length + 1 < size && (out[length] = (char)memory_byte(memory, address + length)))
        length++;
    out[length] = 0;
    return length;
}
