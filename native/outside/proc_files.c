#include "outside/proc_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SPARE_DESCRIPTORS = 512 };

static bool may_keep(int descriptor)
{
    static struct rlimit limit;
    if (!limit.rlim_cur)
        getrlimit(RLIMIT_NOFILE, &limit);
    return descriptor >= 0 && (rlim_t)descriptor + SPARE_DESCRIPTORS < limit.rlim_cur;
}

ssize_t proc_read(int pid, int tid, const char *name, int *kept, char *text, size_t size)
{
    int file = kept ? *kept : -1;
    if (file < 0) {
        char path[64];
        snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
        file = open(path, O_RDONLY | O_CLOEXEC);
    }
    ssize_t length = pread(file, text, size - 1, 0);
    text[length > 0 ? length : 0] = 0;
    if (kept && may_keep(file))
        *kept = file;
    else if (file >= 0)
        close(file);
    return length;
}

unsigned long proc_number(int pid, int tid, const char *name, const char *label, int base)
{
    char text[4096];
    proc_read(pid, tid, name, NULL, text, sizeof text);
    const char *line = strstr(text, label), *end = line ? strchr(line + 1, '\n') : NULL;
    const char *last = end ? memrchr(line, '\t', (size_t)(end - line)) : NULL;
    return last ? strtoul(last, NULL, base) : 0;
}

char proc_state(int pid, int tid)
{
    char text[128];
    proc_read(pid, tid, "stat", NULL, text, sizeof text);
    const char *end_of_name = strrchr(text, ')');
    return end_of_name && end_of_name[1] ? end_of_name[2] : 0;
}

bool proc_read_schedule(int pid, int tid, int *kept, struct schedule *schedule)
{
    char text[80], *rest;
    if (proc_read(pid, tid, "schedstat", kept, text, sizeof text) <= 0)
        return false;
    schedule->running = strtoul(text, &rest, 10);
    schedule->runnable = strtoul(rest, &rest, 10);
    schedule->slices = strtoul(rest, &rest, 10);
    return true;
}
