#include "arch/aarch64/platform.h"

#include <setjmp.h>

/* glibc scrambles the stack pointer with a secret that only the loader
 * may name, but which a buffer with a known stack pointer shows. */
uintptr_t jump_target_sp(const void *jump_buffer)
{
    enum { SP_IN_BUFFER = 13 };
    jmp_buf own;
    uintptr_t own_sp;
    (void)_setjmp(own);
    __asm__ volatile("mov %0, sp" : "=r"(own_sp));
    uintptr_t secret = own->__jmpbuf[SP_IN_BUFFER] ^ own_sp;
    return ((const uintptr_t *)jump_buffer)[SP_IN_BUFFER] ^ secret;
}
