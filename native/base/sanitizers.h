/* Whether the program was built with a sanitizer, whose findings the agent must not change. */
#pragma once

#include <stdbool.h>

extern char __tsan_init __attribute__((weak)), __lsan_do_leak_check __attribute__((weak)),
    __sanitizer_print_stack_trace __attribute__((weak));

static inline bool sanitizer_is_present(void)
{
    return &__sanitizer_print_stack_trace;
}

/* The hooks on locks try first, which would hide wrong orders of locking from it. */
static inline bool sanitizer_watches_locks(void)
{
    return &__tsan_init;
}

/* It excuses the loader's blocks by the caller of malloc, so no hook may stand in between. */
static inline bool sanitizer_checks_leaks(void)
{
    return __builtin_expect(&__lsan_do_leak_check != 0, 0);
}
