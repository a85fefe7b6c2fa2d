/* Times an uncontended mutex; or, given a count, makes two threads take turns that often. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static long turns, turn, waits;

static void *take_turns(void *parity)
{
    pthread_mutex_lock(&mutex);
    for (long i = 0; i < turns; i++, turn++) {
        for (; turn % 2 != (long)parity; waits++)
            pthread_cond_wait(&changed, &mutex);
        pthread_cond_signal(&changed);
    }
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **words)
{
    turns = count > 1 ? atol(words[1]) / 2 : 0;
    /* The C library skips atomic instructions until there has been a second thread. */
    pthread_t other;
    pthread_create(&other, NULL, take_turns, (void *)1);
    take_turns(NULL);
    pthread_join(other, NULL);
    double best = 1;
    for (int batch = 0; batch < 200; batch++) {
        double start = seconds();
        for (int i = 0; i < 100000; i++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
        double elapsed = seconds() - start;
        best = elapsed < best ? elapsed : best;
    }
    printf("{\"nanoseconds\": %f, \"waits\": %ld}\n", best * 1e4, waits);
}
