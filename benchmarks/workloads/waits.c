/* So many waits: each is timed, has expired already, and is for a mutex that another thread holds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void *fail_to_lock(void *count)
{
    const struct timespec past = {.tv_sec = -1};
    for (long i = 0; i < (long)count; i++)
        pthread_mutex_timedlock(&mutex, &past);
    return NULL;
}

int main(int argc, char **argv)
{
    double start = now();
    pthread_t thread;
    pthread_mutex_lock(&mutex);
    pthread_create(&thread, NULL, fail_to_lock, (void *)atol(argv[argc - 1]));
    pthread_join(thread, NULL);
    printf("{\"seconds\": %f}\n", now() - start);
}
