/* Reads what /proc tells of one of this process's threads. Safe in a signal handler. */
#pragma once

#include "base/system.h"
#include "base/text.h"

#include <fcntl.h>

/* The name is a short one, such as "schedstat". The text is empty if the file cannot be read. */
static inline void read_thread_file(int tid, const char *name, char *text, size_t size)
{
    char path[48];
    strcpy(stpcpy(append_decimal(stpcpy(path, "/proc/self/task/"), (uint64_t)tid), "/"), name);
    memset(text, 0, size);
    long file = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    SYSCALL(SYS_read, file, text, size - 1);
    SYSCALL(SYS_close, file);
}
