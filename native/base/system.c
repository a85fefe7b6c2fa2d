#include "base/system.h"

#include "base/lookup.h"
#include "base/order.h"

#include <sys/auxv.h>
#include <sys/prctl.h>

/* Hooks run before any constructor, so it is read when first needed. */
size_t page_bytes(void)
{
    static size_t known;
    return known ? known : (known = getauxval(AT_PAGESZ));
}

int (*read_clock)(clockid_t, struct timespec *) = clock_gettime;

/* Sanitizers and libfaketime replace clock_gettime, so take the C library's own. */
void find_clock(void)
{
    void *own = lookup_in_c_library("clock_gettime");
    if (own)
        *(void **)&read_clock = own;
}

uint64_t now(void)
{
    struct timespec time;
    read_clock(CLOCK_MONOTONIC, &time);
    return nanoseconds(time);
}

bool ticks_are_from_clock;

struct reading {
    uint64_t time, ticks;
};

enum { RATE_FRACTION_BITS = 32 };
/* The clock goes on from where the counter left off, and at its rate. Otherwise a tick is 1 ns. */
static struct reading first_reading, last_reading;
static uint64_t ticks_per_nanosecond = 1ul << RATE_FRACTION_BITS;
static _Atomic bool has_given_up_counter;

uint64_t ticks_from_clock(void)
{
    finish_reads(); /* of the flag that led here */
    unsigned __int128 elapsed = now() - last_reading.time;
    return last_reading.ticks + (uint64_t)(elapsed * ticks_per_nanosecond >> RATE_FRACTION_BITS);
}

/* The tightest of a few, since any may be interrupted. */
static struct reading read_both_clocks(void)
{
    enum { ATTEMPTS = 4 };
    struct reading best = {0};
    uint64_t least_gap = UINT64_MAX;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        uint64_t before = now(), count = read_counter(), gap = now() - before;
        if (gap < least_gap) {
            best = (struct reading){.time = before + gap / 2, .ticks = count};
            least_gap = gap;
        }
    }
    return best;
}

static int read_clock_in_kernel(clockid_t clock, struct timespec *time)
{
    return (int)SYSCALL(SYS_clock_gettime, clock, time);
}

void ticks_give_up_counter(void)
{
    enum { LEAST_TIME_FOR_A_RATE = 2000000 };
    if (ticks_are_from_clock || !first_reading.time) {
        read_clock = read_clock_in_kernel;
        return;
    }
    while (now() - first_reading.time < LEAST_TIME_FOR_A_RATE) {}
    struct reading last = read_both_clocks();
    double rate =
        (double)(last.ticks - first_reading.ticks) / (double)(last.time - first_reading.time);
    if (!atomic_exchange(&has_given_up_counter, true)) {
        last_reading = last;
        ticks_per_nanosecond = (uint64_t)(rate * (double)(1ul << RATE_FRACTION_BITS));
    }
    finish_writes();
    ticks_are_from_clock = true;
    read_clock = read_clock_in_kernel;
}

void ticks_choose(bool may_use_counter)
{
    if (read_clock == read_clock_in_kernel)
        return;
    int mode = PR_TSC_ENABLE;
    SYSCALL(SYS_prctl, PR_GET_TSC, &mode);
    /* Other processes may be using the counter, so this one needs its rate all the same. */
    if (mode == PR_TSC_SIGSEGV && SYSCALL(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE) != 0)
        may_use_counter = false;
    ticks_are_from_clock = !may_use_counter;
    if (may_use_counter)
        first_reading = read_both_clocks();
    if (mode == PR_TSC_SIGSEGV) {
        ticks_give_up_counter();
        SYSCALL(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
    }
}

/* What pthread_atfork calls. That may be taken from libpthread, when linking for an old glibc. */
int __register_atfork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void),
                      void *library);

void run_in_forked_children(void (*routine)(void))
{
    __register_atfork(NULL, NULL, routine, NULL);
}
