/* Everything that is particular to x86-64. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/user.h>
#include <ucontext.h>

enum { ARCH_ELF_MACHINE = EM_X86_64, PAGE_BYTES = 4096, RED_ZONE_BYTES = 128 };

#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"

/* Registers go by their DWARF numbers. */
enum { REGISTER_FP = 6, REGISTER_SP = 7, REGISTER_PC = 16, REGISTER_COUNT = 17 };
enum { CALLEE_SAVED_COUNT = 6, FP_AMONG_SAVED = 1 };
static const uint8_t CALLEE_SAVED[CALLEE_SAVED_COUNT] = {3, 6, 12, 13, 14, 15};
static const uint8_t SYSCALL_ARGUMENTS[] = {5, 4, 1, 10, 8, 9};

struct registers {
    uintptr_t value[REGISTER_COUNT];
};

static inline void registers_from_signal(struct registers *registers, const ucontext_t *context)
{
    static const uint8_t slot[REGISTER_COUNT] = {
        REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
        REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = (uintptr_t)context->uc_mcontext.gregs[slot[i]];
}

/* Enough registers to unwind from the calling function, for as long as that runs. */
__attribute__((always_inline)) static inline void registers_here(struct registers *registers)
{
    __asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, 128(%0); mov %%rsp, 56(%0);"
                     "mov %%rbx, 24(%0); mov %%rbp, 48(%0); mov %%r12, 96(%0);"
                     "mov %%r13, 104(%0); mov %%r14, 112(%0); mov %%r15, 120(%0)"
                     :
                     : "D"(registers)
                     : "rax", "memory");
}

/* What a function's frame pointer points at. Its caller's stack starts right after. */
struct frame_link {
    uintptr_t fp, return_address;
};
#define THIS_FRAME ((const struct frame_link *)__builtin_frame_address(0))

/* A clock of constant but unknown rate, the same on every processor. */
static inline uint64_t ticks(void)
{
    return __builtin_ia32_rdtsc();
}

/* The stack pointer that longjmp will restore. glibc scrambles it with a secret of the thread's. */
static inline uintptr_t jump_target_sp(const void *jump_buffer)
{
    uintptr_t scrambled = ((const uintptr_t *)jump_buffer)[6], secret;
    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (scrambled >> 17 | scrambled << 47) ^ secret;
}

/* Whether the bytes before a supposed return address end in a call instruction. */
enum { LONGEST_CALL = 7 };
static inline bool ends_in_call(const uint8_t before[LONGEST_CALL])
{
    if (before[LONGEST_CALL - 5] == 0xe8)
        return true;
    for (int i = 0; i + 1 < LONGEST_CALL; i++)
        if (before[i] == 0xff && (before[i + 1] & 0x38) == 0x10)
            return true;
    return false;
}

/* Where an instruction points that ends in a 32-bit distance from its own end. */
static inline uintptr_t relative_target(const uint8_t distance_bytes[4], uintptr_t end)
{
    int32_t distance;
    __builtin_memcpy(&distance, distance_bytes, sizeof distance);
    return end + (uintptr_t)distance;
}

/* Where such a call leads, or 0 if it is indirect. */
static inline uintptr_t direct_call_target(const uint8_t before[LONGEST_CALL],
                                           uintptr_t return_address)
{
    const uint8_t *call = before + LONGEST_CALL - 5;
    return call[0] == 0xe8 ? relative_target(call + 1, return_address) : 0;
}

/* The word that `call *slot(%rip)` takes its target from, or 0 for other calls. */
static inline uintptr_t call_slot(const uint8_t before[LONGEST_CALL], uintptr_t return_address)
{
    const uint8_t *call = before + LONGEST_CALL - 6;
    return call[0] == 0xff && call[1] == 0x15 ? relative_target(call + 2, return_address) : 0;
}

/* The same for a function that is only `jmp *slot(%rip)`, perhaps after endbr64 and a prefix. */
enum { LONGEST_STUB = 11 };
static inline uintptr_t stub_slot(const uint8_t code[LONGEST_STUB], uintptr_t address)
{
    unsigned at = code[0] == 0xf3 && code[1] == 0x0f ? 4 : 0;
    at += code[at] == 0xf2;
    return code[at] == 0xff && code[at + 1] == 0x25
               ? relative_target(code + at + 2, address + at + 6)
               : 0;
}

/* Whether code starts with `mov %rsp,%rbp`, or with Go's `lea N(%rsp),%rbp`. */
static inline bool sets_frame_pointer(const uint8_t *code, uintptr_t size)
{
    if (size < 3 || code[0] != 0x48)
        return false;
    bool is_lea = size > 3 && code[1] == 0x8d && (code[2] == 0x6c || code[2] == 0xac);
    return (code[1] == 0x89 && code[2] == 0xe5) || (is_lea && code[3] == 0x24);
}

/* By how many bytes the instruction that code starts with grows the stack, pushes aside. */
enum { VARIABLE_GROWTH = -1 };
static inline int64_t stack_growth(const uint8_t *code, uintptr_t size)
{
    enum { ADD_TO_SP = 0xc4, AND_SP = 0xe4, SUBTRACT_FROM_SP = 0xec };
    if (size < 4 || (code[0] != 0x48 && code[0] != 0x4c))
        return 0;
    /* `sub %reg,%rsp` and `mov %reg,%rsp` are alloca. `mov %rbp,%rsp` only ends the frame. */
    bool is_to_sp = (code[2] & 0xc7) == 0xc4, is_from_fp = code[0] == 0x48 && code[2] == 0xec;
    if (is_to_sp && (code[1] == 0x29 || (code[1] == 0x89 && !is_from_fp)))
        return VARIABLE_GROWTH;
    int32_t operand = (int8_t)code[3];
    if (code[1] == 0x81 && size >= 7)
        __builtin_memcpy(&operand, code + 3, sizeof operand);
    else if (code[1] != 0x83)
        return 0;
    int64_t growth = code[2] == SUBTRACT_FROM_SP ? operand
                     : code[2] == ADD_TO_SP      ? -(int64_t)operand
                                                 : 0;
    /* A large frame may be made in a loop, a page at a time. */
    if (code[2] == AND_SP || growth == PAGE_BYTES)
        return VARIABLE_GROWTH;
    return growth > 0 ? growth : 0;
}

/* A perf sample has ax to ip, and then r8 to r15. */
static inline void registers_from_perf(struct registers *registers, const uint64_t *sampled)
{
    static const uint8_t slot[REGISTER_COUNT] = {0,  3,  2,  1,  4,  5,  6,  7, 9,
                                                 10, 11, 12, 13, 14, 15, 16, 8};
    for (int i = 0; i < REGISTER_COUNT; i++)
        registers->value[i] = sampled[slot[i]];
}

/* Whether a relocation of this type puts a symbol's address in a word. */
static inline bool is_symbol_address(uint64_t type)
{
    return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

/* Where a pthread_t leads to the thread's id, in glibc and in musl. */
enum { GLIBC_TID_OFFSET = 720, MUSL_TID_OFFSET = 48 };

/* Leaves errno alone, and cannot land in a hook, ours or another library's. */
static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long result;
    __asm__ volatile("syscall"
                     : "=a"(result)
                     : "a"(number), "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
}

/* Runs function(argument) with the stack pointer at top, which must be 16-byte aligned. */
void call_on_stack(void *argument, void (*function)(void *), void *top);
