/* The thread that a recorder starts in a running process. It lives as long as the recording, puts
 * the hooks in place, and takes them off when the recorder says so or dies. */
#include "agent/agent.h"
#include "agent/capture/elders.h"
#include "agent/capture/patches.h"
#include "agent/capture/python.h"
#include "agent/capture/python_search.h"
#include "agent/hooks/late.h"
#include "agent/methods.h"
#include "agent/rebind.h"
#include "agent/signals.h"
#include "agent/watch.h"
#include "base/forgettable.h"
#include "base/lookup.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* In milliseconds: for threads to leave the hooks, for an earlier visitor to leave, and between two
 * looks at a spool that may have filled. */
enum { GRACE = 20, PATIENCE = 3000, LOOK_INTERVAL = 250 };

static struct terms terms;
static _Atomic int visited_pid; /* A forked child has no visitor, whatever its parent had. */

/* The program may close the descriptor, and open another file under its number. */
struct line {
    int descriptor;
    ino_t inode;
};
static struct line open_line;

static ino_t inode_of(int descriptor)
{
    struct stat status = {0};
    return SYSCALL(SYS_fstat, descriptor, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino
                                                                                    : 0;
}

static bool is_connected(struct line line)
{
    return line.inode && inode_of(line.descriptor) == line.inode;
}

static void answer(struct line line, enum answer what)
{
    if (is_connected(line))
        SYSCALL(SYS_sendto, line.descriptor, &(uint8_t){(uint8_t)what}, 1, MSG_NOSIGNAL, 0, 0);
}

static void hang_up(struct line line)
{
    if (is_connected(line))
        SYSCALL(SYS_close, line.descriptor);
}

static void hang_up_in_child(void)
{
    hang_up(open_line);
}

static void nap(long milliseconds)
{
    SYSCALL(SYS_nanosleep, (&(struct timespec){0, milliseconds * 1000000}));
}

/* Whether the recorder asked for the end, and so will read what is recorded at it. */
static bool await_end(struct line line)
{
    struct pollfd wanted = {.fd = line.descriptor, .events = POLLIN};
    while (is_connected(line) && !spool_is_closed()) {
        char byte;
        long ready =
            SYSCALL(SYS_ppoll, &wanted, 1, (&(struct timespec){0, LOOK_INTERVAL * 1000000}), 0, 0);
        if (ready > 0)
            return is_connected(line) &&
                   SYSCALL(SYS_recvfrom, line.descriptor, &byte, 1, MSG_DONTWAIT, 0, 0) == 1;
    }
    return false;
}

/* Runs a function with the GIL, if the program has a Python that is running. */
static void with_gil(void (*function)(bool has_gil))
{
    int (*is_initialised)(void) = lookup_anywhere("Py_IsInitialized");
    int (*take)(void) = lookup_anywhere("PyGILState_Ensure");
    void (*release)(int) = lookup_anywhere("PyGILState_Release");
    bool has_gil = is_initialised && take && release && is_initialised();
    int state = has_gil ? take() : 0;
    function(has_gil);
    if (has_gil)
        release(state);
}

static void forget_recording(void)
{
    methods_forget_recording();
    lanes_rest();
    forget_variables();
}

static void come(bool has_gil)
{
    methods_set_own_work(false);
    signals_install();
    process->visitor_tid = (int)SYSCALL(SYS_gettid);
    late_begin_process();
    RECORD_FACT(address_space, .process = process_id(), .inner_pid = (uint64_t)process->pid,
                .root = string_field(terms.root));
    if (has_gil && own_python) {
        python_find_again();
        patches_redo();
    }
    elders_greet();
    for (const char *name = terms.hooks; *name; name += strlen(name) + 1)
        cutaway_choose_hook(name);
    late_begin_methods();
    cutaway_bind_hooks();
    elders_each(cutaway_invite_thread);
    if (has_gil)
        cutaway_enter_python(0);
    methods_set_own_work(true);
}

static void finish(bool has_gil)
{
    (void)has_gil;
    methods_set_own_work(false);
    if (elders_record_last_clocks() && method_is_on(METHOD_CONTENTION))
        process_notice(NOTICE_OLD_WAITS);
    agent_end();
    spool_let_go();
}

static void leave(bool has_gil)
{
    if (has_gil && own_python) {
        methods_leave_python();
        watch_shut();
        patches_undo();
        python_watch_arenas(false);
    }
    forget_recording();
    signals_remove();
}

static bool become_visitor(void)
{
    int pid = (int)SYSCALL(SYS_getpid);
    for (int waited = 0; waited < PATIENCE; waited += GRACE, nap(GRACE))
        if (atomic_exchange(&visited_pid, pid) != pid)
            return true;
    return false;
}

static bool prepare(int spool_descriptor, struct line line)
{
    bool has_terms = SYSCALL(SYS_recvfrom, line.descriptor, &terms, sizeof terms, MSG_DONTWAIT, 0,
                             0) == sizeof terms;
    terms.root[sizeof terms.root - 1] = 0;
    memset(terms.hooks + sizeof terms.hooks - 2, 0, 2);
    process_terms = &terms;
    if (process) { /* A forked child has its parent's hooks, and a thread may have been late. */
        spool_let_go();
        process->id = 0;
        with_gil(leave);
    }
    if (!has_terms) {
        SYSCALL(SYS_close, spool_descriptor);
        return false;
    }
    if (!spool_replace(spool_descriptor))
        return false;
    if (!process)
        run_in_forked_children(hang_up_in_child);
    return process || agent_prepare();
}

static void visit(struct line line)
{
    with_gil(come);
    answer(line, ANSWER_RECORDING);
    if (await_end(line))
        with_gil(finish);
    spool_let_go();
    process->epoch = 0;
    rebind_undo();
    late_withdraw_invitations();
    nap(GRACE);
    with_gil(leave);
}

EXPORT void cutaway_attach(int spool_descriptor, int line_descriptor);
void cutaway_attach(int spool_descriptor, int line_descriptor)
{
    const struct line line = {.descriptor = line_descriptor, .inode = inode_of(line_descriptor)};
    SYSCALL(SYS_prctl, PR_SET_NAME, "cutaway");
    agent_has_left_thread = true; /* No hook may adopt it. */
    /* A process that was started with the agent, or that records itself, has a spool for life. */
    if ((process && !process_terms) || !become_visitor()) {
        SYSCALL(SYS_close, spool_descriptor);
        answer(line, ANSWER_BUSY);
        hang_up(line);
        return;
    }
    open_line = line;
    bool is_prepared = prepare(spool_descriptor, line);
    if (is_prepared)
        visit(line);
    else
        spool_let_go();
    open_line = (struct line){0};
    visited_pid = 0;
    answer(line, is_prepared ? ANSWER_DETACHED : ANSWER_NO_SPOOL);
    hang_up(line);
}
