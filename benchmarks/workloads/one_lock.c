/* Three threads take turns with a lock, and time their own waits. The arguments are the rounds, the
 * microseconds for which each holds it, and whether it computes meanwhile or sleeps. Without any,
 * it times calls that never wait. The lock is OpenMP's if that is on, and otherwise a futex. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { THREADS = 3, BATCH = 20000 };
static long (*call)(long, ...) = syscall;
static int rounds, microseconds, computes;

#ifdef _OPENMP
#include <omp.h>
static omp_lock_t gate;
#define take() omp_set_lock(&gate)
#define give() omp_unset_lock(&gate)
#define never_wait() (take(), give())
#else
static atomic_int gate;
#define never_wait() call(SYS_getppid)

static void take(void)
{
    if (!atomic_compare_exchange_strong(&gate, &(int){0}, 1))
        while (atomic_exchange(&gate, 2))
            call(SYS_futex, &gate, FUTEX_WAIT_PRIVATE, 2, NULL);
}

static void give(void)
{
    if (atomic_exchange(&gate, 0) == 2)
        call(SYS_futex, &gate, FUTEX_WAKE_PRIVATE, 1);
}
#endif

static double seconds(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static void pass(int length)
{
    for (double end = seconds() + length / 1e6; computes && seconds() < end;)
        ;
    if (!computes)
        usleep(length);
}

static void *work(void *sum)
{
    for (int i = 0; i < rounds; i++) {
        double start = seconds();
        take();
        *(double *)sum += seconds() - start;
        pass(microseconds);
        give();
        pass(microseconds / 4);
    }
    return NULL;
}

static double least_nanoseconds(void)
{
    double best = 1;
    for (int batch = 0; batch < 100; batch++) {
        double start = seconds();
        for (int i = 0; i < BATCH; i++)
            never_wait();
        double elapsed = seconds() - start;
        best = elapsed < best ? elapsed : best;
    }
    return best * 1e9 / BATCH;
}

int main(int count, char **words)
{
#ifdef _OPENMP
    omp_init_lock(&gate);
#elif defined UNHOOKED /* as an inline instruction would be */
    call = dlsym(dlopen("libc.so.6", RTLD_LAZY), "syscall");
#endif
    if (count < 4)
        return printf("{\"nanoseconds\": %f}\n", least_nanoseconds()) < 0;
    rounds = atoi(words[1]), microseconds = atoi(words[2]), computes = atoi(words[3]);
    pthread_t threads[THREADS];
    double waited[THREADS] = {0}, sum = 0;
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, work, &waited[i]);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL), sum += waited[i];
    printf("{\"waited\": %f}\n", sum);
}
