/* mlockall is meant for the program's memory. The agent's would not fit in the usual limit. */
#include "agent/agent.h"
#include "agent/capture/process.h"
#include "agent/real.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/resource.h>

extern char __ehdr_start[] __attribute__((visibility("hidden"))),
    _end[] __attribute__((visibility("hidden")));

struct survey {
    enum { COUNT_PROGRAMS, LOCK_PROGRAMS, UNLOCK_AGENTS } job;
    int lock_flags;
    const char *agents_flags;
    uintptr_t start, end; /* of the mapping that is being read about */
    size_t program_bytes;
};

static bool has_flags(const char *line, const char *flags)
{
    enum { FLAG_LENGTH = sizeof "rr " - 1 };
    for (; *flags; flags += FLAG_LENGTH)
        if (!memmem(line, strlen(line), flags, FLAG_LENGTH))
            return false;
    return true;
}

static void take_line(struct survey *survey, const char *line)
{
    char *rest;
    uintptr_t start = strtoul(line, &rest, 16);
    if (*rest == '-') {
        survey->start = start;
        survey->end = strtoul(rest + 1, NULL, 16);
    }
    bool is_in_kernel = (intptr_t)survey->start < 0;
    if (!starts_with(line, "VmFlags:") || is_in_kernel)
        return;
    size_t bytes = survey->end - survey->start;
    bool is_agents = has_flags(line, survey->agents_flags);
    survey->program_bytes += is_agents ? 0 : bytes;
    if (survey->job == LOCK_PROGRAMS && !is_agents)
        SYSCALL(SYS_mlock2, survey->start, bytes, survey->lock_flags);
    if (survey->job == UNLOCK_AGENTS && is_agents)
        SYSCALL(SYS_munlock, survey->start, bytes);
}

/* Without stdio, which would add to the memory that is being counted. */
static bool survey_mappings(struct survey *survey)
{
    long file = SYSCALL(SYS_openat, AT_FDCWD, "/proc/self/smaps", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    survey->agents_flags = pages_mark(__ehdr_start, (size_t)(_end - __ehdr_start));
    char chunk[1024], line[160];
    size_t length = 0;
    for (long size; (size = SYSCALL(SYS_read, file, chunk, sizeof chunk)) > 0;)
        for (long i = 0; i < size; i++)
            if (chunk[i] == '\n') {
                line[length] = 0;
                take_line(survey, line);
                length = 0;
            } else if (length + 1 < sizeof line) {
                line[length++] = chunk[i];
            }
    SYSCALL(SYS_close, file);
    return true;
}

/* Decides as the kernel would have without the agent. */
static bool lock_programs_alone(int flags)
{
    struct survey counting = {.job = COUNT_PROGRAMS};
    struct rlimit limit = {0};
    SYSCALL(SYS_getrlimit, RLIMIT_MEMLOCK, &limit);
    if (!survey_mappings(&counting) || counting.program_bytes > limit.rlim_cur)
        return false;
    SYSCALL(SYS_munlockall);
    if (flags & MCL_FUTURE)
        SYSCALL(SYS_mlockall, flags & ~MCL_CURRENT);
    return survey_mappings(&(struct survey){.job = LOCK_PROGRAMS,
                                            .lock_flags = flags & MCL_ONFAULT ? MLOCK_ONFAULT : 0});
}

EXPORT int mlockall(int flags)
{
    agent_start();
    int saved_errno = errno;
    if (REAL(mlockall)(flags) == 0) {
        survey_mappings(&(struct survey){.job = UNLOCK_AGENTS});
    } else if (errno != ENOMEM || !lock_programs_alone(flags)) {
        return -1;
    }
    pages_would_be_locked = flags & MCL_FUTURE;
    errno = saved_errno;
    return 0;
}
