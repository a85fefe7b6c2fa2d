/* What the kernel, the loader and the C library do in their own way on this processor. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { ARCH_ELF_MACHINE = EM_X86_64, USER_ADDRESS_BITS = 47 };
/* The kernel's frame for a signal, where it does not tell: that with AVX-512. */
enum { USUAL_SIGNAL_FRAME = 3632 };

/* System calls that newer processors lack. */
enum {
    SELECT_CALL = SYS_select,
    POLL_CALL = SYS_poll,
    PAUSE_CALL = SYS_pause,
    VFORK_CALL = SYS_vfork
};

/* No read or write passes a locked instruction. */
#define EXCHANGES_ARE_FENCES

#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"

/* The processor's own clock, of an unknown rate. See ticks(). */
static inline uint64_t read_counter(void)
{
    return __builtin_ia32_rdtsc();
}

/* By how much it moves at once. */
static inline uint64_t counter_step(void)
{
    return 1;
}

/* The stack pointer that longjmp will restore. glibc scrambles it with a secret of the thread's. */
static inline uintptr_t jump_target_sp(const void *jump_buffer)
{
    enum { SP_IN_BUFFER = 6, ROTATION = 17 };
    uintptr_t scrambled = ((const uintptr_t *)jump_buffer)[SP_IN_BUFFER], secret;
    __asm__("mov %%fs:0x30, %0" : "=r"(secret));
    return (scrambled >> ROTATION | scrambled << (64 - ROTATION)) ^ secret;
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
