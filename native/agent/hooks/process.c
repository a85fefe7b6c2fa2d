/* Hooks on a process's start and end. */
#include "agent/agent.h"
#include "agent/real.h"

#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void on_load(void)
{
    agent_start();
}

__attribute__((destructor)) static void on_exit_call(void)
{
    agent_end();
}

EXPORT void _exit(int status)
{
    agent_end();
    REAL(_exit)(status);
    __builtin_unreachable();
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

/* AddressSanitizer otherwise refuses to start behind a preloaded library. */
EXPORT const char *__asan_default_options(void);
EXPORT const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
