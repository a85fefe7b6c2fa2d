/* The functions that the hooks stand in front of. */
#pragma once

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <threads.h>
#include <unistd.h>

/* Newer than some C libraries' headers. */
int execveat(int, const char *, char *const[], char *const[], int);
pid_t _Fork(void);

#define REAL_FUNCTIONS(X) \
    X(_exit) \
    X(_Fork) \
    X(clone) \
    X(dlclose) \
    X(execve) \
    X(execveat) X(execvpe) X(fexecve) X(popen) X(posix_spawn) X(posix_spawnp) X(prctl) \
        X(pthread_create) X(pthread_sigmask) X(sigaction) X(sigaltstack) X(signal) X(sysv_signal) \
            X(system) X(thrd_create)

#define DECLARE_REAL(name) __typeof__(name) *name;
extern struct real_functions {
    REAL_FUNCTIONS(DECLARE_REAL)
} real;

/* Fills `real` and joins the recording. Every hook calls it first, because other libraries'
 * constructors run before the agent's. */
void agent_start(void);

/* Follows the child of a fork. */
void agent_start_forked(void);

/* Follows the calling thread, until it ends. */
struct thread;
void agent_enter_thread(struct thread *thread);

/* Stops all work in this process and its descendants for good. */
void agent_stand_down(void);
extern bool agent_is_confined;
