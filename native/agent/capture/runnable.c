#include "agent/capture/runnable.h"

#include "base/system.h"
#include "base/thread_file.h"

#include <string.h>

/* Reading /proc takes longer than starting a thread, so short threads are spared. */
enum { WORTH_READING = 20000000 };

static bool read_schedstat(int tid, uint64_t *waited)
{
    char text[80];
    read_thread_file(tid, "schedstat", text, sizeof text);
    /* The time on a processor comes first. A kernel that keeps no count gives 0 for it. */
    const char *space = strchr(text, ' ');
    if (!space || text[0] == '0')
        return false;
    *waited = 0;
    for (const char *digit = space + 1; *digit >= '0' && *digit <= '9'; digit++)
        *waited = *waited * 10 + (uint64_t)(*digit - '0');
    return true;
}

void runnable_begin(struct runnable_start *start, int tid, uint64_t cpu_time, bool has_past)
{
    *start = (struct runnable_start){.time = now(), .cpu_time = cpu_time};
    if (has_past || cpu_time > WORTH_READING)
        read_schedstat(tid, &start->waited);
}

bool runnable_read(const struct runnable_start *start, int tid, uint64_t cpu_time, uint64_t *waited)
{
    uint64_t life = now() - start->time, running = cpu_time - start->cpu_time;
    if (life < running + WORTH_READING || !read_schedstat(tid, waited) || *waited < start->waited)
        return false;
    *waited -= start->waited;
    return true;
}
