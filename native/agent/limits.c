#include "agent/limits.h"

#include "agent/capture/process.h"
#include "agent/real.h"

#include <sys/resource.h>

enum { TIGHT_LIMIT = 256 << 20, AGENTS_PART = 32, ROOM_FOR_WINDOWS = 1 << 20 };

/* A tight limit that the program sets while the agent is in it is raised by the agent's size. */
static struct limit {
    int resource;
    bool is_raised;
    struct rlimit asked, raised;
} limits[] = {{RLIMIT_AS}, {RLIMIT_DATA}};

extern char __ehdr_start[] __attribute__((visibility("hidden"))),
    _end[] __attribute__((visibility("hidden")));

static struct limit *limit_on(int resource)
{
    for (struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++)
        if (limit->resource == resource)
            return limit;
    return NULL;
}

/* Another process may have changed it since. */
static bool is_still_raised(const struct limit *limit, const struct rlimit *real)
{
    return limit->is_raised && memcmp(real, &limit->raised, sizeof *real) == 0;
}

static struct rlimit real_limit(const struct limit *limit)
{
    struct rlimit real = {RLIM_INFINITY, RLIM_INFINITY};
    SYSCALL(SYS_prlimit64, 0, limit->resource, 0, &real);
    return real;
}

static rlim_t smaller(rlim_t one, rlim_t other)
{
    return one < other ? one : other;
}

static rlim_t lowest_limit(void)
{
    rlim_t lowest = RLIM_INFINITY;
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        struct rlimit real = real_limit(limit);
        lowest =
            smaller(lowest, is_still_raised(limit, &real) ? limit->asked.rlim_cur : real.rlim_cur);
    }
    return lowest;
}

bool limits_leave_room(void)
{
    return lowest_limit() >= TIGHT_LIMIT;
}

void limits_obey(void)
{
    rlim_t lowest = lowest_limit();
    size_t least = pages_mapped_bytes() + ROOM_FOR_WINDOWS;
    size_t part = lowest == RLIM_INFINITY ? SIZE_MAX
                  : lowest < TIGHT_LIMIT  ? 0
                                          : lowest / AGENTS_PART;
    /* The API and an attach load the agent on request, whatever the limit. */
    pages_allow_at_most(process_joined_late() ? SIZE_MAX : part > least ? part : least);
}

void limits_take_back_extra(void)
{
    for (const struct limit *limit = limits; limit < limits + COUNT_OF(limits); limit++) {
        struct rlimit real = real_limit(limit);
        if (is_still_raised(limit, &real))
            SYSCALL(SYS_prlimit64, 0, limit->resource, &limit->asked, 0);
    }
}

static struct rlimit with_room_for_agent(struct rlimit asked, struct rlimit before)
{
    rlim_t extra = (rlim_t)(_end - __ehdr_start) + pages_mapped_bytes() + ROOM_FOR_WINDOWS;
    if (asked.rlim_cur >= TIGHT_LIMIT || asked.rlim_cur > asked.rlim_max)
        return asked;
    rlim_t spare = before.rlim_max > asked.rlim_max ? before.rlim_max - asked.rlim_max : 0;
    rlim_t hard = asked.rlim_max + smaller(extra, spare);
    return (struct rlimit){smaller(asked.rlim_cur + extra, hard), hard};
}

bool limits_concern_agent(int resource)
{
    return limit_on(resource) != NULL;
}

int limits_change(pid_t pid, enum __rlimit_resource resource, const struct rlimit *asked,
                  struct rlimit *previous)
{
    struct limit *limit = limit_on((int)resource);
    if (!limit || !process_owns_memory() || (pid && pid != process->pid))
        return REAL(prlimit)(pid, resource, asked, previous);
    const struct rlimit before = real_limit(limit);
    const struct rlimit shown = is_still_raised(limit, &before) ? limit->asked : before;
    if (asked) {
        const struct rlimit raised = with_room_for_agent(*asked, before);
        if (REAL(prlimit)(0, resource, &raised, NULL) != 0)
            return -1;
        *limit = (struct limit){
            .resource = limit->resource, .is_raised = true, .asked = *asked, .raised = raised};
        limits_obey();
    }
    if (previous)
        *previous = shown;
    return 0;
}

void limits_hide_extra(int resource, struct rlimit *real)
{
    const struct limit *limit = limit_on(resource);
    if (limit && is_still_raised(limit, real))
        *real = limit->asked;
}
