#include "agent/capture/elders.h"

#include "base/thread_file.h"

#include <dirent.h>
#include <stdlib.h>

enum { MOST_ELDERS = 1 << 16 };

static struct elder {
    int tid;
    _Atomic uint32_t id; /* 0 once it is claimed */
} *elders;
static _Atomic size_t count;

static void greet(int tid)
{
    uint32_t id = spool_new_id();
    char name[32];
    read_thread_file(tid, "comm", name, sizeof name);
    name[strcspn(name, "\n")] = 0;
    RECORD_FACT(thread, .id = id, .process = process_id(), .tid = (uint64_t)tid,
                .cpu_time = thread_cpu_time(tid, CPU_EXACT), .was_running = true);
    RECORD_FACT(kernel_thread_name, .thread = id, .name = string_field(name));
    elders[count].tid = tid;
    elders[count].id = id;
    count++;
}

void elders_greet(void)
{
    count = 0;
    elders = elders ? elders : allocate_pages(MOST_ELDERS * sizeof *elders);
    DIR *folder = elders ? opendir("/proc/self/task") : NULL;
    for (const struct dirent *entry; folder && count < MOST_ELDERS && (entry = readdir(folder));) {
        int tid = atoi(entry->d_name);
        if (tid && tid != SYSCALL(SYS_gettid))
            greet(tid);
    }
    if (folder)
        closedir(folder);
}

void elders_each(void (*visit)(int tid))
{
    for (size_t index = 0; index < count; index++)
        visit(elders[index].tid);
}

uint32_t elders_claim(int tid)
{
    for (size_t index = 0; index < count; index++)
        if (elders[index].tid == tid)
            return atomic_exchange(&elders[index].id, 0);
    return 0;
}

bool elders_record_last_clocks(void)
{
    bool is_any = false;
    for (const struct elder *elder = elders; elder < elders + count; elder++) {
        uint64_t cpu_time = elder->id ? thread_cpu_time(elder->tid, CPU_EXACT) : 0;
        if (cpu_time)
            record_all(&(struct thread_clock_record){.type = RECORD_THREAD_CLOCK,
                                                     .role = CLOCK_LAST,
                                                     .thread = elder->id,
                                                     .timestamp = (int64_t)now(),
                                                     .cpu_time = (int64_t)cpu_time},
                       1);
        is_any |= cpu_time != 0;
    }
    return is_any;
}
