/* Unwinds through damaged tables, and code without any. Build it with clang -fsanitize=fuzzer; or
 * with -DSEEDED, for a fixed run over damaged copies of a real table and of real code. */
#include "walk/unwind/unwind.h"

#include <assert.h>
#include <stdlib.h>

/* The input is all of the program's memory, so the sanitizer sees any read that is not checked. */
enum { BASE = 0x10000, INDEX = 0, STACK = 128, LINK = 144 };

struct input {
    struct memory memory;
    const uint8_t *bytes;
    size_t size;
};

static const void *fetch(struct memory *memory, uintptr_t address, size_t size)
{
    const struct input *input = (struct input *)memory;
    uintptr_t offset = address - BASE;
    return offset <= input->size && size <= input->size - offset ? input->bytes + offset : NULL;
}

static const struct module *find_module(void *module, uintptr_t address)
{
    return address % 64 ? module : NULL;
}

enum kind_of_code { WITH_TABLES, WITHOUT_TABLES, GENERATED, KINDS_OF_CODE };

static size_t frames_through(const uint8_t *bytes, size_t size, enum kind_of_code kind,
                             uintptr_t fp)
{
    static struct cache rules;
    static struct address_space space = {find_module, .rules = &rules};
    if (!++space.generation)
        memset(&rules, 0, sizeof rules);
    struct input input = {{.fetch = fetch}, bytes, size};
    struct module module = {{.unwind_index = kind == WITH_TABLES ? BASE + INDEX : 0}};
    struct native_frame frames[16];
    struct native_stack stack = {frames, COUNT_OF(frames)};
    struct registers registers = {
        {[REGISTER_PC] = BASE + 200, [REGISTER_SP] = BASE + STACK, [REGISTER_FP] = fp}};
    unwind_stack(&space, kind == GENERATED ? NULL : &module, &input.memory, registers, &stack);
    if (image_from_header(&input.memory, BASE, &module.image))
        image_symbol(&input.memory, &module.image, "a");
    return stack.count;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    for (int kind = 0; kind < KINDS_OF_CODE; kind++) {
        frames_through(bytes, size, kind, UNKNOWN_REGISTER);
        frames_through(bytes, size, kind, BASE + LINK);
    }
    return 0;
}

#ifdef SEEDED
/* clang-format off */
#if HAS_LINK_REGISTER
#define WORD(bits) (bits) & 0xff, (bits) >> 8 & 0xff, (bits) >> 16 & 0xff, (bits) >> 24
static const uint8_t TABLE[256] = {
    /* The index, of one function at 192. */
    1, 0x1b, 0x03, 0x3b, 0, 0, 0, 0, 1, 0, 0, 0, 192, 0, 0, 0, 44, 0, 0, 0,
    /* The common part: the frame address is sp, and the return address is in x30. */
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 30, 1, 0x1b, 0x0c, 31, 0, 0, 0, 0, 0,
    /* The function signs x30 and saves it, and then gives its frame address by an expression. */
    40, 0, 0, 0, 28, 0, 0, 0, 140, 0, 0, 0, 64, 0, 0, 0, 0,
    0x41, 0x2d, 0x0e, 16, 0x9e, 1, 0x0a, 0x41, 0x0b, 0x0f, 4, 0x8f, 8, 0x38, 0x22,
    /* Its stack holds a return address, which follows a call. */
    [STACK + 8] = 216, 0, 1, [212] = WORD(0x94000000),
};

/* Code is read in blocks, so this fills one. */
static const uint8_t CODE[512] = {
    /* Two frames: one keeps its link in the register, and the other has saved it. */
    [LINK] = 160, 0, 1, [LINK + 8] = 244, 0, 1, [168] = 244, 0, 1,
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; sub sp, sp, x0 */
    [188] = WORD(0xa9bf7bfd), WORD(0x910003fd), WORD(0xcb2063ff),
    /* A loop with a vector instruction, a push, a pop, and a jump to the return. */
    [200] = WORD(0x4e61d400), WORD(0xf81f0fe1), WORD(0xf84107e1), WORD(0x35ffffa0), WORD(0x14000007),
    /* A call, and then mov sp, x29; ldp x29, x30, [sp], #16; ret */
    [240] = WORD(0x97fffff3), WORD(0x910003bf), WORD(0xa8c17bfd), WORD(0xd65f03c0),
};
#else
static const uint8_t TABLE[256] = {
    /* The index, of one function at 192. */
    1, 0x1b, 0x03, 0x3b, 0, 0, 0, 0, 1, 0, 0, 0, 192, 0, 0, 0, 44, 0, 0, 0,
    /* The common part: the frame address is rsp + 8, with the return address below it. */
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
    /* The function pushes rbp, and then gives its frame address by an expression. */
    40, 0, 0, 0, 28, 0, 0, 0, 140, 0, 0, 0, 64, 0, 0, 0, 0,
    0x41, 0x0e, 16, 0x86, 2, 0x0a, 0x41, 0x0b, 0x0f, 4, 0x77, 8, 0x38, 0x22,
    /* Its stack holds a return address, which follows a call. */
    [STACK + 8] = 215, 0, 1, [210] = 0xe8,
};

/* Code is read in blocks, so this fills one. */
static const uint8_t CODE[512] = {
    /* Two frames: one keeps its link in the register, and the other has saved it. */
    [LINK] = 160, 0, 1, [LINK + 8] = 245, 0, 1, [168] = 245, 0, 1,
    /* push %rbp; mov %rsp,%rbp; push %rbx; mov %rsp,%rbx; and $-64,%rsp */
    [188] = 0x55, 0x48, 0x89, 0xe5, 0x53, 0x48, 0x89, 0xe3, 0x48, 0x83, 0xe4, 0xc0,
    /* A loop with a vector instruction, a push from memory, a pop, and a jump to the return. */
    [200] = 0xc5, 0xfd, 0x58, 0xc1, 0xff, 0x34, 0x24, 0x58, 0xff, 0xc9, 0x75, 0xf4, 0xeb, 31,
    /* A call, and then leave; ret */
    [240] = 0xe8, 0xc7, 0xff, 0xff, 0xff, 0xc9, 0xc3,
};
#endif
/* clang-format on */

static void damage_code(void)
{
    for (int kind = WITHOUT_TABLES; kind < KINDS_OF_CODE; kind++)
        assert(frames_through(CODE, sizeof CODE, kind, BASE + LINK) == 3);
    for (uint64_t round = 1; round < 8000; round++) {
        uint8_t *copy = memcpy(malloc(sizeof CODE), CODE, sizeof CODE);
        for (uint64_t left = round % 16 ? round % 6 + 1 : 2000; left; left--) {
            uint64_t bits = mix(round << 16 | left);
            copy[left > 6 ? bits % sizeof CODE : STACK + bits % 128] = (uint8_t)(bits >> 32);
        }
        frames_through(copy, sizeof CODE, WITHOUT_TABLES + round / 16 % 2,
                       round % 5 ? BASE + LINK : UNKNOWN_REGISTER);
        free(copy);
    }
}

int main(void)
{
    damage_code();
    assert(frames_through(TABLE, sizeof TABLE, WITH_TABLES, UNKNOWN_REGISTER) == 2);
    for (uint64_t round = 1; round < 300000; round++) {
        size_t size = round % 8 ? sizeof TABLE : mix(round) % sizeof TABLE + 1;
        uint8_t *copy = memcpy(malloc(size), TABLE, size);
        for (uint64_t bits = mix(round), left = round % 4 + 1; left; left--, bits >>= 16)
            copy[bits % 90 % size] = (uint8_t)(bits >> 8);
        frames_through(copy, size, WITH_TABLES, UNKNOWN_REGISTER);
        free(copy);
    }
}
#endif
