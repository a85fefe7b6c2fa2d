/* Decodes as much of A64 as bears on the stack: the flow, what goes to and from memory in whole
 * words, and which general registers are written. The groups are those of Arm's manual. */
#include "arch/aarch64/effects.h"

/* As an operand, this number is the stack pointer in some places and zero in others. */
enum { SP_OR_ZERO = 31, WORD = 8 };

static bool matches(uint32_t word, uint32_t mask, uint32_t pattern)
{
    return (word & mask) == pattern;
}

static unsigned target_of(uint32_t word)
{
    return field_of(word, 4, 0);
}

static unsigned base_of(uint32_t word)
{
    return field_of(word, 9, 5);
}

static void overwrite(struct instruction *out, unsigned number)
{
    out->overwrites |= number == SP_OR_ZERO ? 0 : 1u << number;
}

static void overwrite_even_sp(struct instruction *out, unsigned number)
{
    out->overwrites |= 1u << number;
}

static void add(struct instruction *out, int kind, unsigned subject, unsigned base, int64_t offset)
{
    out->effects[out->effect_count++] =
        (struct effect){kind, (uint8_t)subject, (uint8_t)base, (int32_t)offset};
}

static void describe_immediate(uint32_t word, struct instruction *out)
{
    bool is_wide = field_of(word, 31, 31);
    if (matches(word, 0x1f800000, 0x11000000)) { /* add, sub */
        int64_t amount = field_of(word, 21, 10) << (field_of(word, 22, 22) ? 12 : 0);
        if (field_of(word, 29, 29)) /* It sets the flags. */
            overwrite(out, target_of(word));
        else if (is_wide)
            add(out, EFFECT_SET, target_of(word), base_of(word),
                field_of(word, 30, 30) ? -amount : amount);
        else
            overwrite_even_sp(out, target_of(word));
    } else if (matches(word, 0x1f800000, 0x12000000) && field_of(word, 30, 29) != 3) {
        overwrite_even_sp(out, target_of(word)); /* and, orr, eor */
    } else if (matches(word, 0xffe00000, 0xd2800000) && target_of(word) != SP_OR_ZERO) {
        add(out, EFFECT_CONSTANT, target_of(word), target_of(word), field_of(word, 20, 5));
    } else {
        overwrite(out, target_of(word));
    }
}

static void describe_registers(uint32_t word, struct instruction *out)
{
    unsigned source = field_of(word, 20, 16);
    bool is_move = matches(word, 0xffe0ffe0, 0xaa0003e0);
    bool only_sets_flags = matches(word, 0x1fe00000, 0x1a400000); /* ccmp, ccmn */
    bool signs = matches(word, 0xffffc000, 0xdac10000);           /* pacia, autia and their kin */
    if (is_move && source != SP_OR_ZERO && target_of(word) != SP_OR_ZERO)
        add(out, EFFECT_SET, target_of(word), source, 0);
    else if (matches(word, 0xbfe0ffff, 0x8b2063ff) && source != SP_OR_ZERO) /* add sp, sp, xN */
        add(out, EFFECT_ADD, REGISTER_SP, source, field_of(word, 30, 30) ? -1 : 1);
    else if (matches(word, 0x3f200000, 0x0b200000)) /* add, sub, with an extended register */
        overwrite_even_sp(out, target_of(word));
    else if (!only_sets_flags && !signs)
        overwrite(out, target_of(word));
}

static void describe_call(struct instruction *out)
{
    enum { FIRST_PRESERVED = 19 };
    out->flow = FLOW_CALL;
    out->overwrites = ((1u << FIRST_PRESERVED) - 1) | 1u << REGISTER_LR;
}

static void aim(struct instruction *out, enum flow flow, int64_t instructions)
{
    out->flow = flow;
    out->distance = (instructions - 1) * INSTRUCTION_BYTES;
}

static void describe_flow(uint32_t word, struct instruction *out)
{
    enum { ALWAYS = 14 };
    if (is_direct_call(word) || is_indirect_call(word)) {
        describe_call(out);
    } else if (matches(word, 0xfc000000, 0x14000000)) { /* b */
        aim(out, FLOW_JUMP, signed_field_of(word, 25, 0));
    } else if (matches(word, 0xff000000, 0x54000000)) { /* b.cond */
        aim(out, field_of(word, 3, 0) >= ALWAYS ? FLOW_JUMP : FLOW_BRANCH,
            signed_field_of(word, 23, 5));
    } else if (matches(word, 0x7e000000, 0x34000000)) { /* cbz, cbnz */
        aim(out, FLOW_BRANCH, signed_field_of(word, 23, 5));
    } else if (matches(word, 0x7e000000, 0x36000000)) { /* tbz, tbnz */
        aim(out, FLOW_BRANCH, signed_field_of(word, 18, 5));
    } else if (matches(word, 0xfffff000, 0xd65f0000)) { /* ret, retaa, retab */
        out->flow = FLOW_RETURN;
        out->jumps_to = field_of(word, 11, 11) ? REGISTER_LR : base_of(word);
    } else if (matches(word, 0xfefff000, 0xd61f0000)) { /* br and its kin */
        out->flow = base_of(word) == REGISTER_LR ? FLOW_RETURN : FLOW_DISPATCH;
        out->jumps_to = base_of(word);
    } else if (matches(word, 0xffe0001f, 0xd4000001)) { /* svc */
        overwrite(out, 0);
    } else if (matches(word, 0xffe00000, 0xd5200000)) { /* mrs */
        overwrite(out, target_of(word));
    } else if (!matches(word, 0xffe00000, 0xd5000000)) { /* hints, barriers, msr */
        out->flow = FLOW_END;
    }
}

/* One register's part in a load or a store. */
struct transfer {
    bool is_load, is_vector, is_word;
    unsigned base;
};

static void transfer(struct instruction *out, struct transfer how, unsigned subject, int64_t offset)
{
    bool is_followed = how.is_word && !how.is_vector && subject != SP_OR_ZERO;
    if (!how.is_load)
        add(out, EFFECT_STORE, is_followed ? subject : NO_REGISTER, how.base, offset);
    else if (is_followed)
        add(out, EFFECT_LOAD, subject, how.base, offset);
    else if (!how.is_vector)
        overwrite(out, subject);
}

enum indexing { AFTERWARDS = 1, BEFOREHAND = 3 }; /* The other two leave the base as it is. */

static void write_back(struct instruction *out, unsigned indexing, unsigned base, int64_t offset)
{
    if (indexing == AFTERWARDS || indexing == BEFOREHAND)
        add(out, EFFECT_SET, base, base, offset);
}

static void describe_pair(uint32_t word, struct instruction *out)
{
    unsigned size = field_of(word, 31, 30), indexing = field_of(word, 24, 23);
    struct transfer how = {.is_load = field_of(word, 22, 22),
                           .is_vector = field_of(word, 26, 26),
                           .is_word = size == 2,
                           .base = base_of(word)};
    bool stores_tag = !how.is_vector && !how.is_load && size == 1;
    int64_t bytes = how.is_vector ? 4 << size : how.is_word ? WORD : 4;
    int64_t offset = signed_field_of(word, 21, 15) * (stores_tag ? 16 : bytes);
    int64_t at = indexing == AFTERWARDS ? 0 : offset;
    bool first_is_base = target_of(word) == how.base; /* It is then loaded last. */
    if (!first_is_base)
        transfer(out, how, target_of(word), at);
    transfer(out, how, field_of(word, 14, 10), at + bytes);
    if (first_is_base)
        transfer(out, how, target_of(word), at);
    write_back(out, indexing, how.base, offset);
}

static void describe_single(uint32_t word, struct instruction *out)
{
    unsigned size = field_of(word, 31, 30), operation = field_of(word, 23, 22);
    struct transfer how = {
        .is_vector = field_of(word, 26, 26), .is_word = size == 3, .base = base_of(word)};
    how.is_load = how.is_vector ? operation % 2 : operation != 0;
    bool is_scaled = field_of(word, 24, 24), has_index = !is_scaled && field_of(word, 21, 21);
    bool is_atomic = has_index && field_of(word, 11, 10) != 2;
    if (!is_atomic && !how.is_vector && how.is_word && operation == 2)
        return; /* prfm */
    if (is_scaled) {
        unsigned scale = how.is_vector && operation >= 2 ? 4 : size;
        transfer(out, how, target_of(word), field_of(word, 21, 10) << scale);
    } else if (!has_index) {
        unsigned indexing = field_of(word, 11, 10);
        int64_t offset = signed_field_of(word, 20, 12);
        transfer(out, how, target_of(word), indexing == AFTERWARDS ? 0 : offset);
        write_back(out, indexing, how.base, offset);
    } else if (!how.is_vector && (how.is_load || is_atomic)) {
        overwrite(out, target_of(word));
    }
}

/* ld1 to ld4 and st1 to st4, when they move their base on. */
static void describe_structures(uint32_t word, struct instruction *out)
{
    static const uint8_t REGISTERS_BY_OPCODE[16] = {4, 0, 4, 0, 3, 0, 3, 1, 2, 0, 2};
    bool is_by_size = !field_of(word, 24, 24) && field_of(word, 20, 16) == SP_OR_ZERO;
    if (is_by_size)
        add(out, EFFECT_SET, base_of(word), base_of(word),
            REGISTERS_BY_OPCODE[field_of(word, 15, 12)] * (field_of(word, 30, 30) ? 16 : 8));
    else
        overwrite_even_sp(out, base_of(word));
}

static void describe_memory(uint32_t word, struct instruction *out)
{
    bool is_vector = field_of(word, 26, 26);
    if (matches(word, 0x3b000000, 0x18000000)) { /* a literal */
        if (!is_vector && field_of(word, 31, 30) != 3)
            overwrite(out, target_of(word));
        return;
    }
    out->pointer = base_of(word);
    if (matches(word, 0x38000000, 0x28000000)) {
        describe_pair(word, out);
    } else if (matches(word, 0x38000000, 0x38000000)) {
        describe_single(word, out);
    } else if (matches(word, 0xbe800000, 0x0c800000)) {
        describe_structures(word, out);
    } else if (!is_vector) { /* Exclusive, ordered and rarer ones: any register that they name. */
        overwrite(out, target_of(word));
        overwrite(out, field_of(word, 20, 16));
        overwrite(out, field_of(word, 14, 10));
    }
}

static void describe_vector(uint32_t word, struct instruction *out)
{
    enum { FROM_GENERAL = 1 << 2 | 1 << 3 | 1 << 7 }; /* the opcodes of scvtf, ucvtf and fmov */
    bool converts = matches(word, 0x5f20fc00, 0x1e200000) || matches(word, 0x5f200000, 0x1e000000);
    if ((converts && !(FROM_GENERAL >> field_of(word, 18, 16) & 1)) ||
        matches(word, 0xbfe0ec00, 0x0e002c00)) /* smov, umov */
        overwrite(out, target_of(word));
}

static void describe_scalable(uint32_t word, struct instruction *out)
{
    if (matches(word, 0xffa0f000, 0x04205000)) /* addvl, addpl */
        overwrite_even_sp(out, target_of(word));
    else if (matches(word, 0xfffff000, 0x04bf5000) || /* rdvl */
             matches(word, 0xff20e000, 0x0420e000) || /* cntb, incb and their kin */
             matches(word, 0xff30c000, 0x25208000) || /* cntp, incp */
             matches(word, 0xff2ee000, 0x0520a000))   /* lasta, clasta */
        overwrite(out, target_of(word));
}

void instruction_decode(const uint8_t code[DECODED_BYTES], struct instruction *out)
{
    uint32_t word = instruction_at(code, 0);
    *out = (struct instruction){
        .length = INSTRUCTION_BYTES, .pointer = NO_REGISTER, .jumps_to = NO_REGISTER};
    if (matches(word, 0x1c000000, 0x10000000))
        describe_immediate(word, out);
    else if (matches(word, 0x1c000000, 0x14000000))
        describe_flow(word, out);
    else if (matches(word, 0x0a000000, 0x08000000))
        describe_memory(word, out);
    else if (matches(word, 0x0e000000, 0x0a000000))
        describe_registers(word, out);
    else if (matches(word, 0x0e000000, 0x0e000000))
        describe_vector(word, out);
    else if (matches(word, 0x1e000000, 0x04000000))
        describe_scalable(word, out);
    else if (!matches(word, 0x9e000000, 0x80000000)) /* Those work on matrices. */
        out->flow = FLOW_END;
}

bool is_exactly_after_call(const uint8_t *before, size_t size)
{
    return ends_in_call(before + size - LONGEST_CALL);
}

bool grows_stack(const uint8_t code[INSTRUCTION_BYTES])
{
    uint32_t word = instruction_at(code, 0);
    return matches(word, 0xff8003ff, 0xd10003ff) || /* sub sp, sp, #N */
           matches(word, 0x3be003e0, 0x29a003e0) || /* stp A, B, [sp, #-N]! */
           matches(word, 0x3b700fe0, 0x38100fe0);   /* str A, [sp, #-N]! */
}

enum prologue prologue_at(const uint8_t code[PROLOGUE_BYTES])
{
    /* The frame begins where the stack first grows, which may be after an early return. */
    uint32_t first = instruction_at(code, 0);
    bool names_size = matches(first, 0xffe00000, 0xd2800000) && /* mov xN, #size; sub sp, sp, xN */
                      instruction_at(code, 1) == (0xcb2063ff | target_of(first) << 16);
    if (!grows_stack(code) && !names_size)
        return PROLOGUE_NONE;
    for (int index = 0; index < PROLOGUE_BYTES / INSTRUCTION_BYTES; index++)
        if (matches(instruction_at(code, index), 0xff407fff, 0xa9007bfd)) /* stp x29, x30, [sp */
            return PROLOGUE_SURE;
    return PROLOGUE_NONE;
}

bool ends_linkers_stub(const uint8_t code[STUB_BYTES], int *pushed)
{
    enum { JUMP = STUB_BYTES / INSTRUCTION_BYTES - 1, IP0 = 16, IP1 = 17 };
    unsigned through = base_of(instruction_at(code, JUMP));
    *pushed = instruction_at(code, 0) == 0xa9bf7bf0 ? 16 : 0; /* stp x16, x30, [sp, #-16]! */
    if (through != IP0 && through != IP1)
        return false;
    for (int index = 0; index < JUMP; index++) {
        uint32_t word = instruction_at(code, index);
        bool names_target = matches(word, 0x9f00001f, 0x90000010) || /* adrp x16 */
                            matches(word, 0xff00001f, 0x58000010);   /* ldr x16, a literal */
        if (names_target)
            return true;
    }
    return false;
}

bool resumes_java_interpreter(const uint8_t code[RESUMPTION_BYTES])
{
    /* ldur x20, [x29, #-16]; or, since Java 21, ldur x8, [x29, #-16]; add x20, x29, x8, lsl #3 */
    return instruction_at(code, 0) == 0xf85f03b4 ||
           (instruction_at(code, 0) == 0xf85f03a8 && instruction_at(code, 1) == 0x8b080fb4);
}
