#include "outside/resumed.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_RESUMED = 64, TEXT_BYTES = 128 };

static struct resumed {
    int pid, tid;
    unsigned long slices;
} resumed[MOST_RESUMED];
static size_t next_place;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* What follows the last such character near the start of a thread's file. */
static const char *read_after(int pid, int tid, const char *name, char mark, char text[TEXT_BYTES])
{
    snprintf(text, TEXT_BYTES, "/proc/%d/task/%d/%s", pid, tid, name);
    int file = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, text, TEXT_BYTES - 1);
    close(file);
    text[length > 0 ? length : 0] = 0;
    const char *found = strrchr(text, mark);
    return found ? found + 1 : "";
}

char state_of_thread(int pid, int tid)
{
    char text[TEXT_BYTES];
    const char *rest = read_after(pid, tid, "stat", ')', text);
    return *rest ? rest[1] : 0;
}

static unsigned long slices_of(int pid, int tid)
{
    char text[TEXT_BYTES];
    return strtoul(read_after(pid, tid, "schedstat", ' ', text), NULL, 10);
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
                slices_of(pid, each->tid) != each->slices || state_of_thread(pid, each->tid) != 'R';
            each->pid = have_all_run ? 0 : pid;
        }
    pthread_mutex_unlock(&lock);
    return have_all_run;
}
