#include "outside/resumed.h"

#include "outside/proc_files.h"

#include <pthread.h>

enum { MOST_RESUMED = 64 };

static struct resumed {
    int pid, tid;
    uint64_t slices;
} resumed[MOST_RESUMED];
static size_t next_place;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t slices_of(int pid, int tid)
{
    struct schedule schedule;
    return proc_read_schedule(pid, tid, NULL, &schedule) ? schedule.slices : 0;
}

void resumed_add(int pid, int tid)
{
    struct resumed added = {.pid = pid, .tid = tid, .slices = slices_of(pid, tid)};
    pthread_mutex_lock(&lock);
    size_t place = 0;
    while (place < MOST_RESUMED && resumed[place].tid != tid)
        place++;
    resumed[place < MOST_RESUMED ? place : next_place++ % MOST_RESUMED] = added;
    pthread_mutex_unlock(&lock);
}

bool resumed_have_all_run(int pid, int except_tid)
{
    bool have_all_run = true;
    pthread_mutex_lock(&lock);
    for (struct resumed *each = resumed; have_all_run && each < resumed + MOST_RESUMED; each++)
        if (each->pid == pid && each->tid != except_tid) {
            have_all_run =
                slices_of(pid, each->tid) != each->slices || proc_state(pid, each->tid) != 'R';
            each->pid = have_all_run ? 0 : pid;
        }
    pthread_mutex_unlock(&lock);
    return have_all_run;
}
