#include "arch/x86_64/effects.h"

#include <string.h>

/* Registers by their numbers in an instruction, and from those to DWARF's. */
enum { AX, CX, DX, BX, SP, BP, SI, DI, R8, R9, R10, R11, NONE = 16, SPARE };
static const uint8_t DWARF[] = {0, 2,  1,  3,  7,  6,  4,  5,           8,
                                9, 10, 11, 12, 13, 14, 15, NO_REGISTER, SPARE_REGISTER};

/* What follows an opcode, and which general registers it writes. */
enum form {
    KNOWN = 1 << 0,
    MODRM = 1 << 1 | KNOWN,
    IMM8 = 1 << 2 | KNOWN,
    IMM32 = 1 << 3 | KNOWN, /* 16 bits after the prefix 66 */
    TO_RM = 1 << 4 | MODRM,
    TO_REG = 1 << 5 | MODRM,
    TO_AX = 1 << 6 | KNOWN,
    TO_FIXED = 1 << 7 | KNOWN,    /* any of ax, cx, dx, si and di */
    TO_LOW_BITS = 1 << 8 | KNOWN, /* the register that the opcode's last three bits name */
    BYTE = 1 << 9,
};

/* clang-format off */
#define ARITHMETIC(first) \
    [first] = TO_RM | BYTE, TO_RM, TO_REG | BYTE, TO_REG, IMM8 | TO_AX, IMM32 | TO_AX
static const uint16_t ONE_BYTE[256] = {
    ARITHMETIC(0x00), ARITHMETIC(0x08), ARITHMETIC(0x10), ARITHMETIC(0x18),
    ARITHMETIC(0x20), ARITHMETIC(0x28), ARITHMETIC(0x30),
    [0x38] = MODRM, MODRM, MODRM, MODRM, IMM8, IMM32,                     /* cmp */
    [0x50 ... 0x5f] = KNOWN,                                              /* push, pop */
    [0x63] = TO_REG,                                                      /* movsxd */
    [0x68] = IMM32, TO_REG | IMM32, IMM8, TO_REG | IMM8,                  /* push, imul */
    [0x70 ... 0x7f] = IMM8,                                               /* jcc */
    [0x80] = TO_RM | BYTE | IMM8, TO_RM | IMM32, [0x83] = TO_RM | IMM8,
    [0x84] = MODRM, MODRM, TO_RM | TO_REG | BYTE, TO_RM | TO_REG,         /* test, xchg */
    [0x88] = TO_RM | BYTE, TO_RM, TO_REG | BYTE, TO_REG,                  /* mov */
    [0x8d] = TO_REG, [0x8f] = TO_RM,                                      /* lea, pop */
    [0x90 ... 0x97] = TO_AX | TO_LOW_BITS,                                /* nop, xchg */
    [0x98] = TO_AX, TO_FIXED, [0x9b ... 0x9e] = KNOWN, [0x9f] = TO_AX,
    [0xa0 ... 0xa3] = TO_AX,                                              /* mov, by address */
    [0xa4 ... 0xa7] = TO_FIXED, [0xaa ... 0xaf] = TO_FIXED,               /* strings */
    [0xa8] = IMM8, IMM32,                                                 /* test */
    [0xb0 ... 0xb7] = TO_LOW_BITS | BYTE | IMM8, [0xb8 ... 0xbf] = TO_LOW_BITS | IMM32,
    [0xc0] = TO_RM | BYTE | IMM8, TO_RM | IMM8, KNOWN, KNOWN,             /* shifts, ret */
    [0xc6] = TO_RM | BYTE | IMM8, TO_RM | IMM32, [0xc9] = KNOWN,          /* mov, leave */
    [0xd0] = TO_RM | BYTE, TO_RM, TO_RM | BYTE, TO_RM,                    /* shifts */
    [0xd8 ... 0xdf] = MODRM | TO_AX,                                      /* x87 */
    [0xe0 ... 0xe3] = IMM8 | TO_FIXED,                                    /* loop */
    [0xe8] = IMM32, IMM32, [0xeb] = IMM8,                                 /* call, jmp */
    [0xf5] = KNOWN, MODRM | BYTE, MODRM, KNOWN, KNOWN,
    [0xfc] = KNOWN, KNOWN, TO_RM | BYTE, MODRM,
};

/* After 0f. Most are vector instructions, which write no general register. */
static const uint16_t TWO_BYTES[256] = {
    [0x01] = MODRM | TO_FIXED, [0x05] = TO_FIXED, [0x0d] = MODRM,         /* rdtscp, syscall */
    [0x10 ... 0x1f] = MODRM, [0x28 ... 0x2b] = MODRM, TO_REG, TO_REG, MODRM, MODRM,
    [0x31] = TO_FIXED, [0x33] = TO_FIXED,                                 /* rdtsc, rdpmc */
    [0x40 ... 0x50] = TO_REG,                                             /* cmov, movmsk */
    [0x51 ... 0x6f] = MODRM, [0x70 ... 0x73] = MODRM | IMM8, MODRM, MODRM, MODRM, KNOWN,
    [0x78 ... 0x7d] = MODRM, TO_RM, MODRM,
    [0x80 ... 0x8f] = IMM32, [0x90 ... 0x9f] = TO_RM | BYTE,              /* jcc, setcc */
    [0xa2] = TO_FIXED, MODRM, TO_RM | IMM8, TO_RM,                        /* cpuid, bt, shld */
    [0xab] = TO_RM, TO_RM | IMM8, TO_RM, MODRM, TO_REG,
    [0xb0] = TO_RM | TO_AX | BYTE, TO_RM | TO_AX, [0xb3] = TO_RM,         /* cmpxchg, btr */
    [0xb6 ... 0xb8] = TO_REG, [0xba] = TO_RM | IMM8, TO_RM, [0xbc ... 0xbf] = TO_REG,
    [0xc0] = TO_RM | TO_REG | BYTE, TO_RM | TO_REG, MODRM | IMM8, MODRM,  /* xadd */
    [0xc4] = MODRM | IMM8, TO_REG | IMM8, MODRM | IMM8, TO_RM | TO_FIXED,
    [0xc8 ... 0xcf] = TO_LOW_BITS,                                        /* bswap */
    [0xd0 ... 0xd6] = MODRM, TO_REG, [0xd8 ... 0xfe] = MODRM,
};
/* clang-format on */

enum map { MAP_PLAIN, MAP_0F, MAP_0F38, MAP_0F3A };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, REX = 0x40 };

struct encoding {
    const uint8_t *at;
    unsigned map, opcode, rex;
    bool is_short, has_f3, is_vector, has_odd_address;
    unsigned third;          /* the register that a vector prefix names */
    unsigned extension, reg; /* ModRM's middle field, bare and as a register */
    unsigned rm, base;       /* the other operand: a register, or else memory; each may be NONE */
    bool has_index, is_from_pc;
    int32_t displacement, immediate;
};

static bool has(unsigned form, enum form part)
{
    return (form & part) == part;
}

static int32_t take_signed(struct encoding *e, size_t size)
{
    int32_t number = (int8_t)*e->at;
    if (size == sizeof number)
        memcpy(&number, e->at, sizeof number);
    e->at += size;
    return size ? number : 0;
}

/* VEX and EVEX hold REX's bits and the third register inverted. */
static void read_vector_prefix(struct encoding *e, unsigned first)
{
    enum { SHORT_VEX = 0xc5, EVEX = 0x62, AS_F3 = 2 };
    unsigned head = *e->at++, tail = first == SHORT_VEX ? head : *e->at++;
    e->is_vector = true;
    e->map = first == SHORT_VEX ? MAP_0F : head & 7;
    e->rex = REX | (~head >> 5 & (first == SHORT_VEX ? REX_R : REX_R | REX_X | REX_B));
    e->third = ~tail >> 3 & 15;
    e->has_f3 = (tail & 3) == AS_F3;
    e->at += first == EVEX;
    e->opcode = *e->at++;
}

static bool read_prefix(struct encoding *e)
{
    switch (*e->at) {
    case 0x66: e->is_short = true; break;
    case 0xf3: e->has_f3 = true; break;
    case 0x64:
    case 0x65:
    case 0x67: e->has_odd_address = true; break;
    case 0x26:
    case 0x2e:
    case 0x36:
    case 0x3e:
    case 0xf0:
    case 0xf2: break;
    default: return false;
    }
    e->at++;
    return true;
}

static void read_opcode(struct encoding *e)
{
    for (int count = 0; count < LONGEST_ENCODING - 1 && read_prefix(e);)
        count++;
    if ((*e->at & 0xf0) == REX)
        e->rex = *e->at++;
    e->opcode = *e->at++;
    if (e->opcode == 0xc4 || e->opcode == 0xc5 || e->opcode == 0x62) {
        read_vector_prefix(e, e->opcode);
    } else if (e->opcode == 0x0f) {
        e->map = *e->at == 0x38 ? MAP_0F38 : *e->at == 0x3a ? MAP_0F3A : MAP_0F;
        e->at += e->map != MAP_0F;
        e->opcode = *e->at++;
    }
}

static unsigned extended(const struct encoding *e, unsigned field, unsigned rex_bit)
{
    return (field & 7) + (e->rex & rex_bit ? 8 : 0);
}

static void read_operands(struct encoding *e)
{
    enum { NO_DISPLACEMENT, BYTE_DISPLACEMENT, LONG_DISPLACEMENT, IN_REGISTER };
    unsigned modrm = *e->at++, mode = modrm >> 6, base = modrm & 7;
    e->extension = modrm >> 3 & 7;
    e->reg = extended(e, e->extension, REX_R);
    if (mode == IN_REGISTER) {
        e->rm = extended(e, base, REX_B);
        return;
    }
    e->is_from_pc = mode == NO_DISPLACEMENT && base == BP;
    if (base == SP) { /* A byte follows with scale, index and base. */
        e->has_index = extended(e, *e->at >> 3, REX_X) != SP;
        base = *e->at++ & 7;
    }
    bool has_base = mode != NO_DISPLACEMENT || base != BP;
    e->base = has_base && !e->has_odd_address ? extended(e, base, REX_B) : NONE;
    e->displacement = take_signed(e, mode == LONG_DISPLACEMENT || !has_base ? 4 : mode);
}

static unsigned form_of(const struct encoding *e)
{
    unsigned opcode = e->opcode;
    switch (e->map) {
    case MAP_PLAIN: return e->is_vector ? 0 : ONE_BYTE[opcode];
    case MAP_0F:
        /* AVX-512's mask instructions have the numbers of cmov and setcc. */
        if (e->is_vector && (opcode >> 4 == 4 || opcode >> 4 == 9))
            return opcode == 0x93 ? TO_REG : MODRM;
        return opcode == 0x7e && e->has_f3 ? MODRM : TWO_BYTES[opcode]; /* movq between vectors */
    case MAP_0F38: return opcode >= 0xf0 && opcode != 0xf3 ? TO_REG : MODRM; /* crc32, BMI */
    case MAP_0F3A:
        return IMM8 | (opcode >= 0x14 && opcode <= 0x17   ? TO_RM            /* pextr */
                       : opcode >= 0x60 && opcode <= 0x63 ? MODRM | TO_FIXED /* pcmpistri */
                       : opcode == 0xf0                   ? TO_REG           /* rorx */
                                                          : MODRM);
    default: return MODRM; /* half precision */
    }
}

/* For the opcodes whose operation is in ModRM's middle field. */
static unsigned refine(const struct encoding *e, unsigned form)
{
    enum { CMP = 7, LAST_TEST = 1, LAST_NEGATION = 3, LAST_INCREMENT = 1 };
    switch (e->map == MAP_PLAIN ? e->opcode : 0) {
    case 0x80 ... 0x83: return e->extension == CMP ? (form & ~TO_RM) | MODRM : form;
    case 0xf6 ... 0xf7:
        return form | (e->extension <= LAST_TEST       ? (has(form, BYTE) ? IMM8 : IMM32)
                       : e->extension <= LAST_NEGATION ? TO_RM
                                                       : TO_FIXED);
    case 0x90: return e->rex & REX_B ? form : KNOWN;
    case 0xff: return e->extension <= LAST_INCREMENT ? TO_RM : form;
    default: return form;
    }
}

static size_t immediate_size(const struct encoding *e, unsigned form)
{
    bool is_wide = e->rex & REX_W;
    switch (e->map == MAP_PLAIN ? e->opcode : 0) {
    case 0xa0 ... 0xa3: return 8;
    case 0xb8 ... 0xbf: return is_wide ? 8 : e->is_short ? 2 : 4;
    case 0xc2: return 2;
    default: return has(form, IMM8) ? 1 : !has(form, IMM32) ? 0 : e->is_short && !is_wide ? 2 : 4;
    }
}

static uint32_t bit_of(unsigned number)
{
    return number == NONE ? 0 : 1u << DWARF[number];
}

/* Without REX, the bytes that are numbered 4 to 7 are ah, ch, dh and bh. */
static uint32_t bit_of_operand(const struct encoding *e, unsigned form, unsigned number)
{
    return bit_of(has(form, BYTE) && !e->rex && number != NONE ? number % 4 : number);
}

static uint32_t fixed_registers(void)
{
    return bit_of(AX) | bit_of(CX) | bit_of(DX) | bit_of(SI) | bit_of(DI);
}

static uint32_t overwritten(const struct encoding *e, unsigned form)
{
    bool writes_third = e->map == MAP_0F38 && e->is_vector && /* blsr, mulx */
                        (e->opcode == 0xf3 || e->opcode == 0xf6);
    return (has(form, TO_RM) ? bit_of_operand(e, form, e->rm) : 0) |
           (has(form, TO_REG) ? bit_of_operand(e, form, e->reg) : 0) |
           (has(form, TO_LOW_BITS) ? bit_of_operand(e, form, extended(e, e->opcode, REX_B)) : 0) |
           (has(form, TO_AX) ? bit_of(AX) : 0) | (has(form, TO_FIXED) ? fixed_registers() : 0) |
           (writes_third ? bit_of(e->third) : 0);
}

static void add(struct instruction *out, int kind, unsigned subject, unsigned base, int32_t offset)
{
    out->effects[out->effect_count++] = (struct effect){kind, DWARF[subject], DWARF[base], offset};
    if (kind != EFFECT_STORE)
        out->overwrites &= ~bit_of(subject);
}

static void push(struct instruction *out, unsigned subject)
{
    add(out, EFFECT_STORE, subject, SP, -8);
    add(out, EFFECT_SET, SP, SP, -8);
}

static void push_operand(const struct encoding *e, struct instruction *out)
{
    bool has_place = e->base != NONE && !e->has_index;
    if (has_place)
        add(out, EFFECT_LOAD, SPARE, e->base, e->displacement);
    push(out, has_place ? SPARE : e->rm);
}

static void pop(struct instruction *out, unsigned subject)
{
    add(out, EFFECT_SET, SP, SP, 8);
    if (subject != NONE)
        add(out, EFFECT_LOAD, subject, SP, -8);
}

static void describe_move(const struct encoding *e, struct instruction *out)
{
    enum { ADD = 0, SUBTRACT = 5 };
    bool has_place = e->base != NONE && !e->has_index, has_register = e->rm != NONE;
    switch (e->opcode) {
    case 0x81:
    case 0x83:
        if (has_register && e->extension == ADD)
            add(out, EFFECT_SET, e->rm, e->rm, e->immediate);
        else if (has_register && e->extension == SUBTRACT && e->immediate != INT32_MIN)
            add(out, EFFECT_SET, e->rm, e->rm, -e->immediate);
        break;
    case 0x89:
        if (has_register)
            add(out, EFFECT_SET, e->rm, e->reg, 0);
        else if (has_place)
            add(out, EFFECT_STORE, e->reg, e->base, e->displacement);
        break;
    case 0x8b:
        if (has_register)
            add(out, EFFECT_SET, e->reg, e->rm, 0);
        else if (has_place)
            add(out, EFFECT_LOAD, e->reg, e->base, e->displacement);
        break;
    case 0x8d:
        out->pointer = NO_REGISTER;
        if (has_place)
            add(out, EFFECT_SET, e->reg, e->base, e->displacement);
    }
}

static void describe_call(struct instruction *out)
{
    out->flow = FLOW_CALL;
    out->overwrites = fixed_registers() | bit_of(R8) | bit_of(R9) | bit_of(R10) | bit_of(R11);
}

static void describe_plain(const struct encoding *e, struct instruction *out)
{
    enum { CALL = 2, JUMP = 4, PUSH = 6, LAST_INCREMENT = 1 };
    switch (e->opcode) {
    case 0x00: /* Two zeros are far more often data. */
        out->flow = e->base == AX && out->length == 2 && !e->reg ? FLOW_END : FLOW_ON;
        break;
    case 0x50 ... 0x57: push(out, extended(e, e->opcode, REX_B)); break;
    case 0x58 ... 0x5f: pop(out, extended(e, e->opcode, REX_B)); break;
    case 0x68:
    case 0x6a:
    case 0x9c: push(out, NONE); break;
    case 0x8f: pop(out, e->rm); break;
    case 0x9d: pop(out, NONE); break;
    case 0x70 ... 0x7f:
    case 0xe0 ... 0xe3: out->flow = FLOW_BRANCH; break;
    case 0xc2 ... 0xc3: out->flow = FLOW_RETURN; break;
    case 0xc9:
        add(out, EFFECT_SET, SP, BP, 0);
        pop(out, BP);
        break;
    case 0xe8: describe_call(out); break;
    case 0xe9:
    case 0xeb: out->flow = FLOW_JUMP; break;
    case 0xff:
        if (e->extension == CALL)
            describe_call(out);
        else if (e->extension == JUMP)
            out->flow = e->is_from_pc ? FLOW_RETURN : FLOW_DISPATCH;
        else if (e->extension == PUSH)
            push_operand(e, out);
        else if (e->extension > LAST_INCREMENT)
            out->flow = FLOW_END;
        break;
    default:
        if (e->rex & REX_W)
            describe_move(e, out);
    }
}

void instruction_decode(const uint8_t code[DECODED_BYTES], struct instruction *out)
{
    struct encoding e = {.at = code, .rm = NONE, .base = NONE};
    read_opcode(&e);
    unsigned form = form_of(&e);
    if (has(form, MODRM))
        read_operands(&e);
    form = refine(&e, form);
    e.immediate = take_signed(&e, immediate_size(&e, form));
    bool is_hint = e.map == MAP_0F && e.opcode == 0x1f;
    *out = (struct instruction){.length = (uint8_t)(e.at - code),
                                .pointer = DWARF[is_hint ? NONE : e.base],
                                .jumps_to = DWARF[e.rm],
                                .overwrites = overwritten(&e, form),
                                .distance = e.immediate};
    if (!has(form, KNOWN) || out->length > LONGEST_ENCODING)
        out->flow = FLOW_END;
    else if (e.map == MAP_PLAIN)
        describe_plain(&e, out);
    else if (e.map == MAP_0F && e.opcode >> 4 == 8)
        out->flow = FLOW_BRANCH;
    else if (e.map == MAP_0F && e.opcode == 0x05)
        out->overwrites |= bit_of(R11);
    else if (e.map == MAP_0F && e.opcode == 0xa2)
        out->overwrites |= bit_of(BX);
}

bool is_exactly_after_call(const uint8_t *before, size_t size)
{
    for (size_t length = 2; length <= size && length <= LONGEST_ENCODING; length++) {
        uint8_t code[DECODED_BYTES] = {0};
        struct instruction instruction;
        instruction_decode(memcpy(code, before + size - length, length), &instruction);
        if (instruction.flow == FLOW_CALL && instruction.length == length)
            return true;
    }
    return false;
}

#define STARTS_WITH(code, bytes) (memcmp(code, bytes, sizeof bytes - 1) == 0)

static bool starts_prologue(const uint8_t code[PROLOGUE_BYTES])
{
    switch (code[0]) {
    case 0x55: /* push %rbp; mov %rsp,%rbp */
        return STARTS_WITH(code + 1, "\x48\x89\xe5") || STARTS_WITH(code + 1, "\x48\x8b\xec");
    case 0x89: /* mov %eax,-N(%rsp); push %rbp */
        return STARTS_WITH(code + 1, "\x84\x24") && STARTS_WITH(code + 6, "\xff\x55");
    case 0x48: /* sub $N,%rsp; mov %rbp,N-8(%rsp) */
        return STARTS_WITH(code + 1, "\x81\xec") &&
               STARTS_WITH(code + 4, "\0\0\0\x48\x89\x6c\x24") && code[11] == code[3] - 8;
    default: return false;
    }
}

enum prologue prologue_at(const uint8_t code[PROLOGUE_BYTES])
{
    if (starts_prologue(code))
        return PROLOGUE_SURE;
    /* GCC puts other work between the push and the move. */
    for (int at = 2; code[0] == 0x55 && at + 3 <= PROLOGUE_BYTES; at++)
        if (STARTS_WITH(code + at, "\x48\x89\xe5"))
            return PROLOGUE_IF_IT_LINKS;
    return PROLOGUE_NONE;
}

bool resumes_java_interpreter(const uint8_t code[RESUMPTION_BYTES])
{
    /* mov -16(%rbp),%rsp; or, since Java 21, mov -16(%rbp),%rcx; lea (%rbp,%rcx,8),%rsp */
    return STARTS_WITH(code, "\x48\x8b\x65\xf0") ||
           STARTS_WITH(code, "\x48\x8b\x4d\xf0\x48\x8d\x64\xcd\x00");
}
