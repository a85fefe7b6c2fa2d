/* How a thread that was stopped anywhere runs a function, and goes on as if it had not.
 *
 * The recorder sets only the stack and instruction pointers. On the stack are the address to go on
 * from, `room` bytes for the function, and the interrupted code's red zone. */
#pragma once

#define BORROWING_TEXT(text) #text
/* The mask has the registers that C may change: x87, SSE, AVX, AVX-512 and APX. */
#define BORROW_THREAD(section, name, function, room) \
    __asm__(".pushsection " section ", \"ax\"\n" \
            ".globl " #name "; .type " #name ", @function\n" #name ":\n" \
            "pushfq; cld; push %rax; push %rcx; push %rdx; push %rsi; push %rdi\n" \
            "push %r8; push %r9; push %r10; push %r11; push %rbp; mov %rsp, %rbp\n" \
            "sub $4096, %rsp; and $-64, %rsp\n" \
            "lea 512(%rsp), %rdi; mov $8, %ecx; xor %eax, %eax; rep stosq\n" \
            "mov $0x800e7, %eax; xor %edx, %edx; xsave64 (%rsp)\n" \
            "lea 96(%rbp), %rdi; call " #function "\n" \
            "mov $0x800e7, %eax; xor %edx, %edx; xrstor64 (%rsp)\n" \
            "mov %rbp, %rsp; pop %rbp; pop %r11; pop %r10; pop %r9; pop %r8\n" \
            "pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax; popfq\n" \
            "ret $128 + " BORROWING_TEXT(room) "\n" \
                                               ".size " #name ", . - " #name "; .popsection")
