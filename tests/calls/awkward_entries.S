/* Functions whose first bytes are hard to move. Those named alone_* must not be patched. */
.macro function name, alignment=4
    .p2align \alignment
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm
.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

    .data
seven: .long 7
pointer: .quad reads_data
    .text

function empty
    ret
end empty

function reads_data
    mov seven(%rip), %eax
    ret
end reads_data

function compares_data
    endbr64
    cmpl $7, seven(%rip)
    sete %al
    movzbl %al, %eax
    ret
end compares_data

function branches_early
    test %edi, %edi
    je 1f
    mov $1, %eax
    ret
1:  mov $2, %eax
    ret
end branches_early

function calls_early
    push %rax
    .cfi_adjust_cfa_offset 8
    call reads_data
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
end calls_early

function calls_through_data
    push %rax
    .cfi_adjust_cfa_offset 8
    call *pointer(%rip)
    pop %rcx
    .cfi_adjust_cfa_offset -8
    ret
end calls_through_data

function only_jumps
    jmp calls_early
end only_jumps

/* Only a hop fits before the loop. */
function loops_early
    xor %eax, %eax
1:  add %edi, %eax
    dec %edi
    jg 1b
    ret
end loops_early

function alone_loops_to_entry
    dec %edi
    mov $3, %eax
    jg alone_loops_to_entry
    ret
end alone_loops_to_entry

function alone_has_table
    nop
1:  dec %edi
    setle %al
    movzbl %al, %eax
    lea 3f(%rip), %rdx
    movslq (%rdx,%rax,4), %rcx
    add %rdx, %rcx
    jmp *%rcx
2:  ret
end alone_has_table
    .section .rodata
    .p2align 2
3:  .long 1b - 3b, 2b - 3b
    .text

function alone_too_short
    ret
end alone_too_short
function follows_closely, 0
    mov $11, %eax
    ret
end follows_closely

    .p2align 4
    .globl alone_without_table
    .type alone_without_table, @function
alone_without_table:
    mov $12, %eax
    ret
    .size alone_without_table, . - alone_without_table

/* Returns 0 if a call on a stack that is not aligned has changed no register and no flag. */
function changes_registers
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    mov $42, %\register
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movq %rax, %xmm\number
    .endr
    fld1
    stc
    call leaf
    jnc 1f
    .irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11
    cmp $42, %\register
    jne 1f
    .endr
    .irp number, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movq %xmm\number, %rax
    cmp $42, %rax
    jne 1f
    .endr
    fistpl -4(%rsp)
    mov -4(%rsp), %eax
    dec %eax
    ret
1:  mov $1, %eax
    ret
end changes_registers

function leaf
    ret
end leaf
    .p2align 4

    .section .note.GNU-stack, "", @progbits
