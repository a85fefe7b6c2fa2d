/* Two chains of short calls take turns on the same stack memory, so that samples fall in prologues,
 * epilogues and leaves, among each other's stale return addresses. A function that is named `a2` is
 * only ever called by `a1`, and that by `a0`. The argument is CPU time, in milliseconds. */
#include <stdlib.h>
#include <time.h>

#define KEEP __attribute__((noinline, noclone, used))
static volatile int sink, size = 24;

/* As in BLAS: it keeps the stack pointer in a register, and moves to an aligned one. */
void b3(void);
#ifdef __aarch64__
__asm__(".text; .type b3,@function; b3: stp x19, x20, [sp, -16]!; mov x19, sp; sub x0, sp, 200;"
        "and sp, x0, -64; mov w20, 6; 1: subs w20, w20, 1; b.ne 1b;"
        "mov sp, x19; ldp x19, x20, [sp], 16; ret; .size b3,.-b3");
#else
__asm__(".text; .type b3,@function; b3: push %rbx; push %rbp; mov %rsp,%rbx; sub $200,%rsp;"
        "and $-64,%rsp; mov $6,%ebp; 1: dec %ebp; jnz 1b;"
        "mov %rbx,%rsp; pop %rbp; pop %rbx; ret; .size b3,.-b3");
#endif

KEEP void a3(void)
{
    for (int i = 0; i < 3; i++)
        sink++;
}

KEEP void a2(void)
{
    volatile char unwritten[size];
    a3();
    sink += unwritten[0];
}

static void (*volatile through_pointer)(void) = a2;

KEEP void a1(void)
{
    through_pointer();
    sink++;
}

KEEP void b2(void)
{
    volatile char unwritten[136];
    b3();
    sink += unwritten[0];
}

KEEP void b1(void)
{
    b2();
    sink++;
}

KEEP void a0(void)
{
    a1();
    sink++;
}

KEEP void b0(void)
{
    b1();
    sink++;
}

int main(int count, char **arguments)
{
    clock_t end = clock() + atol(arguments[count - 1]) * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (int i = 0; i < 100000; i++) {
            a0();
            b0();
        }
}
