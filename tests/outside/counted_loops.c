/* Loops with a known number of instructions. It prints what its own counters say of each part:
 * cycles with the kernel's if it may, and instructions without. */
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))

/* Four instructions for each turn. */
#ifdef __aarch64__
#define LOOP(turns) __asm__ volatile("1: nop; nop; subs %0, %0, 1; b.ne 1b" : "+r"(turns) : : "cc")
#else
#define LOOP(turns) __asm__ volatile("1: nop; nop; dec %0; jnz 1b" : "+r"(turns) : : "cc")
#endif

KEEP void three_parts(long turns)
{
    LOOP(turns);
}

KEEP void one_part(long turns)
{
    LOOP(turns);
}

KEEP void with_kernel(long calls)
{
    while (calls--) {
        long turns = 50;
        LOOP(turns);
        getppid();
    }
}

static void *work(void *turns)
{
    one_part((long)turns);
    return NULL;
}

static int open_counter(int config, int without_kernel)
{
    struct perf_event_attr event = {
        .size = sizeof event, .config = config, .exclude_kernel = without_kernel, .exclude_hv = 1};
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
}

static double count_of(int counter)
{
    unsigned long count = 0;
    return read(counter, &count, sizeof count) > 0 ? (double)count : 0;
}

KEEP double cpi_of(void (*part)(long), long amount)
{
    int cycles = open_counter(PERF_COUNT_HW_CPU_CYCLES, 0);
    cycles = cycles < 0 ? open_counter(PERF_COUNT_HW_CPU_CYCLES, 1) : cycles;
    int instructions = open_counter(PERF_COUNT_HW_INSTRUCTIONS, 1);
    part(amount);
    double cpi = count_of(cycles) / count_of(instructions);
    close(cycles);
    close(instructions);
    return cpi;
}

/* Its arguments are the instructions in one part, and optionally a number of system calls. */
int main(int count, char **words)
{
    long turns = atol(words[1]) / 4;
    pthread_t thread;
    pthread_create(&thread, NULL, work, (void *)turns);
    pthread_join(thread, NULL);
    if (count < 3) {
        for (int i = 0; i < 3; i++)
            three_parts(turns);
        return 0;
    }
    double plain = cpi_of(three_parts, 3 * turns), other = cpi_of(with_kernel, atol(words[2]));
    printf("{\"three_parts\": %f, \"with_kernel\": %f}\n", plain, other);
}
