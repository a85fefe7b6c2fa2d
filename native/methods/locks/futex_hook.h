/* Futexes that are reached through the C library's `syscall`, as Rust's and C++20's are. */
#pragma once

/* Makes the call, and returns as `syscall` does. */
long futex_hook(long address, long operation, long value, long timeout, long second_address,
                long third_value);
