/* What the kernel, the loader and the C library do in their own way on this processor. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>

enum { ARCH_ELF_MACHINE = EM_AARCH64, USER_ADDRESS_BITS = 48 };
/* The kernel's frame for a signal, where it does not tell: that without long vectors. */
enum { USUAL_SIGNAL_FRAME = 5120 };

/* System calls that this processor lacks get numbers that no call has. */
enum { SELECT_CALL = 0x7f00, POLL_CALL, PAUSE_CALL, VFORK_CALL };

/* Many counters run at 25 MHz, but a probe's cost and a block's birth are kept in whole ticks. So
 * the count is multiplied by a power of two, up to a rate of 1 to 2 GHz. */
static inline uint64_t counter_step(void)
{
    const uint64_t slowest = 1 << 20, fastest = 1 << 30;
    uint64_t rate;
    __asm__ volatile("mrs %0, cntfrq_el0" : "=r"(rate));
    return rate >= fastest ? 1 : 1ul << (__builtin_clzl(rate | slowest) - __builtin_clzl(fastest));
}

/* The processor's own clock, of an unknown rate. See ticks(). Without the barrier, it could be read
 * long before the instructions ahead of it have run. */
static inline uint64_t read_counter(void)
{
    uint64_t count;
    __asm__ volatile("isb; mrs %0, cntvct_el0" : "=r"(count));
    return count * counter_step();
}

/* The stack pointer that longjmp will restore. */
uintptr_t jump_target_sp(const void *jump_buffer);

/* Whether a relocation of this type puts a symbol's address in a word. */
static inline bool is_symbol_address(uint64_t type)
{
    return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

/* Where a pthread_t leads to the thread's id, in glibc and in musl. */
enum { GLIBC_TID_OFFSET = 208, MUSL_TID_OFFSET = 32 };

/* Leaves errno alone, and cannot land in a hook, ours or another library's. */
static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b,
                     x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e,
                     x5 __asm__("x5") = f;
    __asm__ volatile("svc #0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}
