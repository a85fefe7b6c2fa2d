/* Preloaded, gives the main thread the sampler's signal and does nothing with it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void ignore(int number)
{
    (void)number;
}

__attribute__((constructor)) static void start(void)
{
    struct perf_event_attr attributes = {.size = sizeof attributes,
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = PERF_COUNT_SW_TASK_CLOCK,
                                         .sample_period = 1000000000 / atoi(getenv("RATE")),
                                         .exclude_kernel = 1};
    signal(SIGURG, ignore);
    int event = (int)syscall(SYS_perf_event_open, &attributes, 0, -1, -1, 0);
    fcntl(event, F_SETOWN_EX, &(struct f_owner_ex){F_OWNER_TID, getpid()});
    fcntl(event, F_SETSIG, SIGURG);
    fcntl(event, F_SETFL, O_ASYNC);
}
