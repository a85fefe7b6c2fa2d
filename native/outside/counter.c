/* Tells the recorder whether a reading of the processor's counter enters the kernel. */
#include "base/system.h"

enum { ROUNDS = 8, READINGS = 16 };

static void read_once(void)
{
    (void)read_counter();
}

static void enter_kernel(void)
{
    SYSCALL(SYS_gettid);
}

/* The least, since any round may be interrupted. */
static uint64_t time_of(void (*work)(void))
{
    uint64_t least = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = now();
        for (int reading = 0; reading < READINGS; reading++)
            work();
        uint64_t length = now() - start;
        least = length < least ? length : least;
    }
    return least;
}

EXPORT int cutaway_counter_is_trapped(void);
int cutaway_counter_is_trapped(void)
{
    return time_of(read_once) >= time_of(enter_kernel);
}
