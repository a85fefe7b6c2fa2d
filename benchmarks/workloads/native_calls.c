/* Calls of small functions, three deep. */
#include <stdio.h>
#include <time.h>

enum { ROUNDS = 1000000 };
#define KEEP __attribute__((noipa))

KEEP unsigned inner(unsigned x) { return x * 1664525 + 1013904223; }
KEEP unsigned middle(unsigned x) { return inner(x) ^ inner(x + 1); }
KEEP unsigned outer(unsigned x) { return middle(x) + 1; }

static double nanoseconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1e9 + time.tv_nsec;
}

int main(void)
{
    unsigned x = 0;
    double start = nanoseconds();
    for (int i = 0; i < ROUNDS; i++)
        x = outer(x);
    printf("{\"call\": %f}\n", (nanoseconds() - start) / (4 * ROUNDS));
}
