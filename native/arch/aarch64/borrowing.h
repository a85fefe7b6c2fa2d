/* How a thread that was stopped anywhere runs a function, and goes on as if it had not.
 *
 * Every jump takes a register here, so only the kernel can put them all back. The recorder lays a
 * signal's frame on the stack, below `room` bytes for the function, and the thread ends with
 * rt_sigreturn. That would make the kernel forget how much of a sleep is left. So if the frame's
 * first word says that the thread is to call restart_syscall, which has no use for x0, the thread
 * loads its registers itself and jumps by x0. */
#pragma once

#include <sys/syscall.h>

#define BORROWING_TEXT(text) #text
#define BORROWING_NUMBER(number) BORROWING_TEXT(number)

/* clang-format off */
#define BORROW_THREAD(section, name, function, room) \
    __asm__(".pushsection " section ", \"ax\"; .balign 4\n" \
            /* Places in the kernel's struct rt_sigframe. */ \
            ".set .Lsignal_stack, 144; .set .Lmask, 168; .set .Lgeneral, 312; .set .Lpc, 568\n" \
            ".set .Lflags, 576; .set .Lfpsr, 600; .set .Lfpcr, 604; .set .Lvectors, 608\n" \
            ".set .Lframe_bytes, 4688\n" \
            ".globl " #name "; .type " #name ", %function\n" #name ":\n" \
            "mov x0, #.Lframe_bytes; add x0, sp, x0; bl " #function "\n" \
            "ldr x0, [sp]; cbnz x0, 1f\n" \
            /* rt_sigreturn sets these two as well. */ \
            "add x1, sp, #.Lsignal_stack\n" \
            "mov x8, #" BORROWING_NUMBER(SYS_sigaltstack) "; svc #0\n" \
            "mov x0, #0; mov x1, #0; add x2, sp, #.Lmask; mov x3, #8\n" \
            "mov x8, #" BORROWING_NUMBER(SYS_rt_sigprocmask) "; svc #0\n" \
            "mov x8, #" BORROWING_NUMBER(SYS_rt_sigreturn) "; svc #0\n" \
            "1: add x0, sp, #.Lvectors\n" \
            "ld1 {v0.2d-v3.2d}, [x0], #64; ld1 {v4.2d-v7.2d}, [x0], #64\n" \
            "ld1 {v8.2d-v11.2d}, [x0], #64; ld1 {v12.2d-v15.2d}, [x0], #64\n" \
            "ld1 {v16.2d-v19.2d}, [x0], #64; ld1 {v20.2d-v23.2d}, [x0], #64\n" \
            "ld1 {v24.2d-v27.2d}, [x0], #64; ld1 {v28.2d-v31.2d}, [x0]\n" \
            "ldr w0, [sp, #.Lfpsr]; msr fpsr, x0; ldr w0, [sp, #.Lfpcr]; msr fpcr, x0\n" \
            "ldr x0, [sp, #.Lflags]; msr nzcv, x0\n" \
            "add x0, sp, #.Lgeneral\n" \
            "ldp x1, x2, [x0, #8]; ldp x3, x4, [x0, #24]; ldp x5, x6, [x0, #40]\n" \
            "ldp x7, x8, [x0, #56]; ldp x9, x10, [x0, #72]; ldp x11, x12, [x0, #88]\n" \
            "ldp x13, x14, [x0, #104]; ldp x15, x16, [x0, #120]; ldp x17, x18, [x0, #136]\n" \
            /* The function has kept x19 to x29. */ \
            "ldr x30, [x0, #240]; ldr x0, [sp, #.Lpc]\n" \
            "add sp, sp, #4096; add sp, sp, #.Lframe_bytes - 4096 + " BORROWING_TEXT(room) "\n" \
            /* Unlike br, this needs no landing pad. */ \
            "ret x0\n" \
            ".size " #name ", . - " #name "; .popsection")
/* clang-format on */
