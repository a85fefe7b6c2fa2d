#include "arch/x86_64/patching/patching.h"

#include <cpuid.h>
#include <unwind.h>

#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)
#define USED __attribute__((used, visibility("hidden")))

uintptr_t site_returns[RETURN_SITE_COUNT];
struct patch_handlers patch_handlers;
_Static_assert(offsetof(struct patch_handlers, enter) == 0 &&
                   offsetof(struct patch_handlers, leave) == 8,
               "as the assembly has them");
/* For xsave. With no components, there is only fxsave. */
USED uint32_t vector_components;
USED uint64_t vector_bytes = 512;

USED _Unwind_Reason_Code site_personality(int version, _Unwind_Action actions);
_Unwind_Reason_Code site_personality(int version, _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        patch_handlers.unwind();
    return _URC_CONTINUE_UNWIND;
}

/* clang-format off */
__asm__(
    ".pushsection .text\n"
    ".macro begin name\n"
    "  .p2align 4\n"
    "  .globl \\name\n"
    "  .hidden \\name\n"
    "  .type \\name, @function\n"
    "\\name:\n"
    "  .cfi_startproc\n"
    ".endm\n"
    ".macro end name\n"
    "  .cfi_endproc\n"
    "  .size \\name, . - \\name\n"
    ".endm\n"

    /* Below a saved frame pointer: every register that C may change, and the flags. */
    ".macro save_registers\n"
    "  push %rax; push %rcx; push %rdx; push %rsi; push %rdi\n"
    "  push %r8; push %r9; push %r10; push %r11\n"
    "  lahf; seto %al; push %rax\n"
    "  and $-16, %rsp\n"
    ".endm\n"
    ".macro restore_registers\n"
    "  lea -80(%rbp), %rsp\n"
    "  pop %rax; add $127, %al; sahf\n" /* The sum overflows if seto gave 1. */
    "  pop %r11; pop %r10; pop %r9; pop %r8\n"
    "  pop %rdi; pop %rsi; pop %rdx; pop %rcx; pop %rax\n"
    ".endm\n"

    /* It leaves the site and the body in the red zone, where no signal overwrites them. Its
     * unwind table skips the stub, which has none. */
    "begin patched_entry\n"
    "  .cfi_def_cfa_offset 16\n"
    "  lea -16(%rsp), %rsp\n"
    "  .cfi_def_cfa_offset 32\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 40\n"
    "  .cfi_offset %rbp, -40\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  save_registers\n"
    "  mov 24(%rbp), %rax\n" /* 6 bytes into the stub */
    "  mov -14(%rax), %rdi\n" /* the frame, before the stub */
    "  add $9, %rax\n" /* the body */
    "  mov %rax, 8(%rbp)\n"
    "  lea 32(%rbp), %rsi\n"
    "  call *patch_handlers(%rip)\n" /* enter */
    "  lea no_site(%rip), %rcx\n"
    "  test %rax, %rax\n"
    "  cmovz %rcx, %rax\n"
    "  mov %rax, 16(%rbp)\n"
    "  restore_registers\n"
    "  pop %rbp\n"
    "  .cfi_def_cfa %rsp, 32\n"
    "  .cfi_restore %rbp\n"
    "  lea 16(%rsp), %rsp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  ret\n"
    "end patched_entry\n"

    "begin no_site\n"
    "  .cfi_def_cfa_offset 0\n"
    "  lea -8(%rsp), %rsp\n"
    "  .cfi_def_cfa_offset 8\n"
    "  jmp *-24(%rsp)\n"
    "end no_site\n"

    /* A site has put the true return address back. */
    "begin patched_exit\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  .cfi_offset %rbp, -16\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  save_registers\n"
    "  lea 8(%rbp), %rdi\n"
    "  call *patch_handlers+8(%rip)\n" /* leave */
    "  restore_registers\n"
    "  pop %rbp\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  .cfi_restore %rbp\n"
    "  ret\n"
    "end patched_exit\n"

    /* A site's frame is empty. But libgcc tells frames apart by their address, so this one claims
     * a byte, and gives the stack pointer a rule of its own. */
    "begin return_sites\n"
    "  .cfi_personality 0x1b, site_personality\n"
    /* The frame's address is rsp + 1 + ((rip & 15) >= 10) * 8. */
    "  .cfi_escape 0x0f, 11, 0x77, 1, 0x80, 0, 0x3f, 0x1a, 0x3a, 0x2a, 0x33, 0x24, 0x22\n"
    /* The caller's rsp is 1 less. */
    "  .cfi_escape 0x16, 7, 2, 0x31, 0x1c\n"
    /* The return address is what the push reads: at site + 10 + the 32 bits at site + 6. */
    "  .cfi_escape 0x10, 16, 22, 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 10\n"
    "  .cfi_escape 0x80, 0, 0x09, 0xf0, 0x1a, 0x23, 6, 0x06\n"
    "  .cfi_escape 0x0c, 0xff, 0xff, 0xff, 0xff, 0x1a, 0x22\n"
    "  .set .Lsite, 0\n"
    "  .rept " TEXT(RETURN_SITE_COUNT) "\n"
    "  call *-32(%rsp)\n"
    "  push site_returns + 8 * .Lsite(%rip)\n"
    "  .byte 0xe9\n" /* a jump that is never the short kind */
    "  .long patched_exit - . - 4\n"
    "  int3\n"
    "  .set .Lsite, .Lsite + 1\n"
    "  .endr\n"
    "end return_sites\n"

    /* Calls r11, with the arguments in registers as they are. */
    "begin call_keeping_vectors\n"
    "  push %rbp\n"
    "  .cfi_def_cfa_offset 16\n"
    "  .cfi_offset %rbp, -16\n"
    "  mov %rsp, %rbp\n"
    "  .cfi_def_cfa_register %rbp\n"
    "  sub vector_bytes(%rip), %rsp\n"
    "  and $-64, %rsp\n"
    "  mov %rdx, %r10\n"
    "  xor %edx, %edx\n"
    "  mov vector_components(%rip), %eax\n"
    "  test %eax, %eax\n"
    "  jz 1f\n"
    "  .irp offset, 512, 520, 528, 536, 544, 552, 560, 568\n" /* the header */
    "  mov %rdx, \\offset(%rsp)\n"
    "  .endr\n"
    "  xsave (%rsp)\n"
    "  jmp 2f\n"
    "1:fxsave (%rsp)\n"
    "2:mov %r10, %rdx\n"
    "  call *%r11\n"
    "  mov %rax, %r10\n"
    "  xor %edx, %edx\n"
    "  mov vector_components(%rip), %eax\n"
    "  test %eax, %eax\n"
    "  jz 3f\n"
    "  xrstor (%rsp)\n"
    "  jmp 4f\n"
    "3:fxrstor (%rsp)\n"
    "4:mov %r10, %rax\n"
    "  leave\n"
    "  .cfi_def_cfa %rsp, 8\n"
    "  ret\n"
    "end call_keeping_vectors\n"

    "begin plain_sample\n"
    "  ret\n"
    "end plain_sample\n"
    "begin patched_sample\n"
    "  jmp 1f\n"
    "2:ret\n"
    "  .p2align 6\n"
    "  .quad 0, 1\n"
    "1:call *sample_slot(%rip)\n"
    "  lea 8(%rsp), %rsp\n"
    "  jmp *-24(%rsp)\n"
    "  jmp 2b\n"
    "end patched_sample\n"
    ".popsection\n");
/* clang-format on */

void patched_entry(void);
USED void (*const sample_slot)(void) = patched_entry;

/* The agent's C leaves x87 and the tile registers alone. */
static void find_vector_state(void)
{
    enum { SSE_AVX_AND_AVX512 = 0xe6, STATE_LEAF = 0xd, LEGACY_AND_HEADER = 576 };
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    if (!(c & bit_OSXSAVE))
        return;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    vector_components = a & SSE_AVX_AND_AVX512;
    vector_bytes = LEGACY_AND_HEADER;
    for (unsigned component = 2; component < 8; component++) {
        if (!(vector_components >> component & 1))
            continue;
        unsigned size, offset;
        __cpuid_count(STATE_LEAF, component, size, offset, c, d);
        vector_bytes = offset + size > vector_bytes ? offset + size : vector_bytes;
    }
}

uintptr_t patching_prepare(struct patch_handlers handlers)
{
    patch_handlers = handlers;
    find_vector_state();
    return (uintptr_t)patched_entry;
}
