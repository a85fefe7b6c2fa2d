#include "agent/capture/processor_speed.h"

#include "base/system.h"

/* Independent loads, stores and sums, so that it is bound by the core's width as programs are. */
__attribute__((noinline)) static void work(void)
{
    volatile uint64_t words[8] = {0};
    uint64_t a = 1, b = 2, c = 3, d = 4;
    for (unsigned i = 0; i < 400; i++) {
        a += words[0] ^ i;
        b ^= words[1] + i;
        c += words[2] | i;
        d ^= words[3] - i;
        words[4] = a + b;
        words[5] = c + d;
    }
}

struct pace_record measure_processor_speed(void)
{
    work();
    uint64_t start = now();
    work();
    work();
    uint64_t end = now();
    return (struct pace_record){.type = RECORD_PACE, .timestamp = end, .duration = end - start};
}
