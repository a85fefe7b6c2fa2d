/* What an instruction does to the registers and the stack, in terms that suit any processor.
 * It needs the processor's registers.h before it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum flow {
    FLOW_ON,
    FLOW_BRANCH, /* to its target, or on */
    FLOW_JUMP,
    FLOW_CALL,
    FLOW_RETURN,   /* or a jump through a slot of the linker's, which comes to the same */
    FLOW_DISPATCH, /* a jump to a computed address: a switch, or a tail call */
    FLOW_END,      /* a trap, or no instruction that is known */
};

/* A copy from memory to memory goes through the spare one. */
enum { NO_REGISTER = REGISTER_COUNT, SPARE_REGISTER = REGISTER_PC };

struct effect {
    enum {
        EFFECT_SET,      /* subject = base + offset */
        EFFECT_LOAD,     /* subject = the word at base + offset */
        EFFECT_STORE,    /* that word = subject, which may be NO_REGISTER */
        EFFECT_CONSTANT, /* subject = offset */
        EFFECT_ADD,      /* subject += offset times the register `base`, if that holds a constant */
    } kind;
    uint8_t subject, base;
    int32_t offset;
};

struct instruction {
    enum flow flow;
    uint8_t length, effect_count;
    uint8_t pointer;     /* the register through which it reaches memory, or NO_REGISTER */
    uint8_t jumps_to;    /* the register that holds a computed jump's target, or NO_REGISTER */
    uint32_t overwrites; /* a bit for each register that it changes in any other way */
    int64_t distance;    /* of its target, from its end */
    struct effect effects[3];
};

/* It may look a little beyond the instruction, so `code` has this many bytes. */
enum { DECODED_BYTES = 32 };
void instruction_decode(const uint8_t code[DECODED_BYTES], struct instruction *instruction);

/* Whether the bytes before an address are exactly a call. `ends_in_call` is quicker, and may be
 * laxer. */
bool is_exactly_after_call(const uint8_t *before, size_t size);

/* Whether code starts as a function does that keeps a frame pointer, or that HotSpot compiled. */
enum { PROLOGUE_BYTES = 32 };
enum prologue { PROLOGUE_NONE, PROLOGUE_SURE, PROLOGUE_IF_IT_LINKS };
enum prologue prologue_at(const uint8_t code[PROLOGUE_BYTES]);

/* HotSpot's interpreter calls by jumping, with the address of such code to return to. */
enum { RESUMPTION_BYTES = 9 };
bool resumes_java_interpreter(const uint8_t code[RESUMPTION_BYTES]);

/* It makes room for locals above its link, and keeps its caller's stack pointer at this distance
 * from that. */
enum { JAVA_CALLERS_SP_OFFSET = -8 };
