/* Hooks on the ways to set and read a resource limit. */
#include "agent/limits.h"
#include "agent/agent.h"
#include "agent/real.h"

EXPORT int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *asked,
                   struct rlimit *previous)
{
    agent_start();
    return limits_change(pid, resource, asked, previous);
}

EXPORT int setrlimit(__rlimit_resource_t resource, const struct rlimit *asked)
{
    return limits_concern_agent((int)resource) ? prlimit(0, resource, asked, NULL)
                                               : REAL(setrlimit)(resource, asked);
}

EXPORT int getrlimit(__rlimit_resource_t resource, struct rlimit *current)
{
    int result = REAL(getrlimit)(resource, current);
    if (result == 0)
        limits_hide_extra((int)resource, current);
    return result;
}

EXPORT int prlimit64(pid_t, enum __rlimit_resource, const struct rlimit64 *, struct rlimit64 *)
    __attribute__((alias("prlimit")));
EXPORT int setrlimit64(__rlimit_resource_t, const struct rlimit64 *)
    __attribute__((alias("setrlimit")));
EXPORT int getrlimit64(__rlimit_resource_t, struct rlimit64 *) __attribute__((alias("getrlimit")));
