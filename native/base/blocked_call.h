/* What a thread's `syscall` file in /proc tells. Safe in a signal handler, as sscanf is not. */
#pragma once

#include "arch/arch.h"
#include "base/text.h"

enum { OUTSIDE_ANY_CALL = -1, NOT_BLOCKED = -2 };
enum { CALL_ARGUMENTS = 6, SYSCALL_FILE_ROOM = 256 };

struct blocked_call {
    long number; /* of the system call, or OUTSIDE_ANY_CALL, or NOT_BLOCKED */
    uintptr_t arguments[CALL_ARGUMENTS], sp, pc;
};

/* The text is "running", or "-1 SP PC", or "NUMBER ARGUMENTS... SP PC". */
static inline struct blocked_call blocked_call_in(const char *text)
{
    uintptr_t words[CALL_ARGUMENTS + 2];
    size_t count = 0;
    for (const char *at = text; count < CALL_ARGUMENTS + 2 && (at = strstr(at, " 0x"));)
        words[count++] = parse_hex(at += strlen(" 0x"));
    if (count < 2)
        return (struct blocked_call){.number = NOT_BLOCKED};
    struct blocked_call call = {.sp = words[count - 2], .pc = words[count - 1]};
    call.number = *text == '-' ? OUTSIDE_ANY_CALL : (long)parse_decimal(text);
    memcpy(call.arguments, words, (count - 2) * sizeof *words);
    return call;
}

/* Of a blocked thread's registers, the kernel tells only these two. */
static inline struct registers blocked_registers(uintptr_t sp, uintptr_t pc)
{
    struct registers registers;
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers.value[i] = UNKNOWN_REGISTER;
    registers.value[REGISTER_SP] = sp;
    registers.value[REGISTER_PC] = pc;
    return registers;
}
