#include "outside/stops.h"

#include "arch/tracing.h"
#include "outside/precedence.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* A thread stops only once it has a processor, and has left the kernel. */
enum { PATIENCE_MS = 500, FAREWELL_MS = 100 };

static int line = -1, stopper;
static uint64_t stopped_at;
static cpu_set_t callers_processors;

bool stops_begin(void)
{
    int ends[2];
    if (line >= 0 || !traced_calls_can_be_told() ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return line >= 0;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if ((stopper = fork()) == 0) {
        close(ends[0]);
        stopper_run(ends[1]);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    close(ends[1]);
    if (stopper < 0)
        close(ends[0]);
    else
        line = ends[0];
    return line >= 0;
}

static bool is_answered_within(int milliseconds)
{
    int ready;
    do
        ready = poll(&(struct pollfd){line, POLLIN}, 1, milliseconds);
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* A tracer that still has a thread to see to is left to finish alone. */
void stops_end(void)
{
    if (line < 0)
        return;
    shutdown(line, SHUT_WR);
    bool has_ended = is_answered_within(FAREWELL_MS) && recv(line, (char[1]){0}, 1, 0) <= 0;
    waitpid(stopper, NULL, has_ended ? 0 : WNOHANG);
    close(line);
    line = -1;
}

static enum stop_outcome ask(const struct stop_request *asked, struct stop *stop)
{
    if (send(line, asked, sizeof *asked, MSG_NOSIGNAL) < 0 || !is_answered_within(PATIENCE_MS) ||
        recv(line, stop, sizeof *stop, 0) != sizeof *stop) {
        stops_end();
        return STOP_TOO_SLOW;
    }
    stopped_at = stop->time;
    return stop->outcome;
}

static void unbind(void)
{
    sched_setaffinity(0, sizeof callers_processors, &callers_processors);
}

/* The caller and the tracer take turns on one processor, since an idle one is slow to wake. */
enum stop_outcome stop_thread(const struct stop_request *asked, struct stop *stop)
{
    if (!stops_begin())
        return STOP_REFUSED;
    struct stop_request placed = *asked;
    placed.cpu = sched_getcpu();
    if (sched_getaffinity(0, sizeof callers_processors, &callers_processors) == 0)
        bind_to(placed.cpu);
    enum stop_outcome outcome = ask(&placed, stop);
    if (outcome != STOP_MADE)
        unbind();
    return outcome;
}

bool stop_is_in_force(void)
{
    return now() - stopped_at < LONGEST_STOP;
}

void stop_release(void)
{
    stopped_at = 0;
    send(line, "", 1, MSG_NOSIGNAL);
    unbind();
}
