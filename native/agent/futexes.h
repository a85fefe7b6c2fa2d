/* How a method gets the futex calls of the hook on `syscall`, which every agent has. */
#pragma once

#include <errno.h>

/* NULL, or what makes the call in place of the hook. It returns as `syscall` does. */
extern long (*futex_taker)(long address, long operation, long value, long timeout,
                           long second_address, long third_value);

static inline long as_library_result(long kernel_result)
{
    enum { HIGHEST_ERROR = 4095 };
    if (kernel_result >= 0 || kernel_result < -HIGHEST_ERROR)
        return kernel_result;
    errno = (int)-kernel_result;
    return -1;
}
