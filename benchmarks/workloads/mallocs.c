/* Allocates so many blocks from two lines, with a thousand live at a time. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void *volatile live[1024];

int main(int count, char **words)
{
    long total = count > 1 ? atol(words[1]) : 1000000;
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < total; i += 2) {
        free(live[i % 1024]);
        live[i % 1024] = malloc(24);
        free(live[i % 1024 + 1]);
        live[i % 1024 + 1] = malloc(100 + i % 64);
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("{\"seconds\": %f}\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
