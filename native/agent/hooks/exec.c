/* Hooks on the ways to start a program, which carry the agent into it whatever its environment.
 * Most may run in a vfork child, so they use the stack alone. */
#include "agent/agent.h"
#include "agent/capture/process.h"
#include "agent/capture/thread.h"
#include "agent/capture/thread_facts.h"
#include "agent/door.h"
#include "agent/environment.h"
#include "agent/inspect.h"
#include "agent/limits.h"
#include "agent/methods.h"
#include "agent/real.h"
#include "agent/signals.h"
#include "agent/versions.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Newer than some C libraries' headers. */
int execveat(int, const char *, char *const[], char *const[], int);

struct launch {
    enum { BY_EXECVE, BY_EXECVPE, BY_EXECVEAT, BY_FEXECVE, BY_SPAWN, BY_SPAWNP } way;
    const char *path;
    char *const *arguments;
    int descriptor, flags;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
};

/* Returns an errno value, or 0 for a spawn that worked. */
static int call_real(const struct launch *l, char *const *environment)
{
    switch (l->way) {
    case BY_EXECVE: REAL(execve)(l->path, l->arguments, environment); break;
    case BY_EXECVPE: REAL(execvpe)(l->path, l->arguments, environment); break;
    case BY_EXECVEAT:
        REAL(execveat)(l->descriptor, l->path, l->arguments, environment, l->flags);
        break;
    case BY_FEXECVE: REAL(fexecve)(l->descriptor, l->arguments, environment); break;
    case BY_SPAWN:
        return REAL(posix_spawn)(l->pid, l->path, l->actions, l->attributes, l->arguments,
                                 environment);
    case BY_SPAWNP:
        return REAL(posix_spawnp)(l->pid, l->path, l->actions, l->attributes, l->arguments,
                                  environment);
    }
    return errno;
}

static enum verdict inspect_on_path(const char *name)
{
    const char *folders = "/bin:/usr/bin";
    for (char **entry = environ; entry && *entry; entry++)
        if (starts_with(*entry, "PATH=")) {
            folders = *entry + strlen("PATH=");
            break;
        }
    for (const char *end;; folders = end + 1) {
        end = strchrnul(folders, ':');
        size_t length = (size_t)(end - folders);
        char path[PATH_MAX];
        if (length + strlen(name) + 2 <= sizeof path) {
            strcpy(stpcpy(mempcpy(path, folders, length), length ? "/" : ""), name);
            enum verdict verdict = SYSCALL(SYS_faccessat, AT_FDCWD, path, X_OK) == 0
                                       ? inspect_program(AT_FDCWD, path)
                                       : VERDICT_MISSING;
            if (verdict != VERDICT_MISSING)
                return verdict;
        }
        if (!*end)
            return VERDICT_MISSING;
    }
}

static enum verdict inspect_launch(const struct launch *launch)
{
    if ((launch->way == BY_EXECVPE || launch->way == BY_SPAWNP) && !strchr(launch->path, '/'))
        return inspect_on_path(launch->path);
    if (launch->way != BY_EXECVEAT && launch->way != BY_FEXECVE)
        return inspect_program(AT_FDCWD, launch->path);
    if (*launch->path)
        return inspect_program(launch->descriptor, launch->path);
    char path[32] = "/proc/self/fd/", *digit = path + strlen(path);
    for (int unit = 1000000000; unit; unit /= 10)
        if (launch->descriptor >= unit || unit == 1)
            *digit++ = (char)('0' + launch->descriptor / unit % 10);
    return inspect_program(AT_FDCWD, path);
}

static const struct invitation *invitation_for(char *const *environment)
{
    agent_start();
    if (process && !process_is_confined)
        spool_mind_deadline();
    return process && !process_is_confined && !spool_is_closed()
               ? environment_invitation_for(environment)
               : NULL;
}

struct attempt {
    uint32_t exec_id;
    const char *agent; /* NULL if the program is to run without it */
};

/* Records the attempt, so that a program that is never heard from can be reported. */
static struct attempt announce(const struct invitation *invitation, const char *name,
                               enum verdict verdict, uint64_t cpu_time)
{
    const char *agent = verdict == VERDICT_FOLLOWED ? environment_reachable_agent() : NULL;
    if (verdict == VERDICT_FOLLOWED && !(agent && door_expect_program(invitation->spool_path)))
        verdict = VERDICT_OUT_OF_REACH;
    uint32_t id = spool_new_id();
    RECORD_FACT(exec, .id = id, .process = process_id(), .verdict = verdict, .cpu_time = cpu_time,
                .path = string_field(name));
    return (struct attempt){.exec_id = id, .agent = verdict == VERDICT_FOLLOWED ? agent : NULL};
}

static int call_with_agent(const struct launch *launch, char *const *environment,
                           struct attempt attempt)
{
    char preload[environment_preload_size(attempt.agent, environment)];
    char spool_entry[environment_spool_size()];
    char *extended[environment_count(environment) + 3];
    environment_write_preload(preload, attempt.agent, environment);
    environment_write_spool(spool_entry, attempt.exec_id);
    environment_extend(extended, environment, preload, spool_entry);
    int error = call_real(launch, extended);
    return error == E2BIG ? call_real(launch, environment) : error;
}

/* Whether the recorder samples such a program from outside. */
static bool is_guest(enum verdict verdict)
{
    return (verdict == VERDICT_STATIC || verdict == VERDICT_GO || verdict == VERDICT_FOREIGN ||
            verdict == VERDICT_NO_ROOM) &&
           spool_receives_guests();
}

/* Events that the spawning thread held would pass to its later children too. So a spawned program
 * gets its own, a moment after its start. */
static int call_with_guest(struct launch launch, char *const *environment, const char *spool_path,
                           uint32_t exec_id)
{
    if (launch.way < BY_SPAWN) {
        door_announce_guest(spool_path, BEFORE_EXEC, exec_id, (int)SYSCALL(SYS_gettid));
        int error = call_real(&launch, environment);
        door_announce_guest(spool_path, EXEC_FAILED, exec_id, 0);
        return error;
    }
    pid_t child;
    launch.pid = launch.pid ? launch.pid : &child;
    door_announce_guest(spool_path, BEFORE_SPAWN, exec_id, 0);
    int error = call_real(&launch, environment);
    if (!error && spool_receives_guests())
        door_announce_guest(spool_path, SPAWNED, exec_id, *launch.pid);
    return error;
}

static int launch_program(struct launch launch, char *const *environment)
{
    const struct invitation *invitation = invitation_for(environment);
    enum verdict verdict = invitation ? inspect_launch(&launch) : VERDICT_MISSING;
    bool replaces_process = launch.way < BY_SPAWN && is_recording() && process_owns_memory();
    struct attempt attempt = {0};
    if (verdict != VERDICT_MISSING) {
        if (replaces_process) {
            methods_hold_signal();
            methods_end_process();
            threads_record_clocks(CLOCK_PLAIN);
        }
        /* A thread's CPU clock runs on across an exec. */
        attempt = announce(invitation, *launch.path ? launch.path : "a program given by descriptor",
                           verdict, replaces_process ? thread_cpu_time(0, CPU_EXACT) : 0);
    }
    signals_lend();
    if (launch.way < BY_SPAWN && (!invitation || verdict != VERDICT_MISSING))
        limits_take_back_extra();
    int error = attempt.agent ? call_with_agent(&launch, environment, attempt)
                : is_guest(verdict)
                    ? call_with_guest(launch, environment, invitation->spool_path, attempt.exec_id)
                    : call_real(&launch, environment);
    signals_reclaim();
    if (replaces_process && verdict != VERDICT_MISSING)
        methods_continue_process();
    if (error && attempt.exec_id)
        RECORD_FACT(exec_failed, .exec_id = attempt.exec_id);
    return error;
}

static int replace_program(struct launch launch, char *const *environment)
{
    errno = launch_program(launch, environment);
    return -1;
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    return replace_program((struct launch){.way = BY_EXECVE, .path = path, .arguments = arguments},
                           environment);
}

EXPORT int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    return replace_program((struct launch){.way = BY_EXECVPE, .path = name, .arguments = arguments},
                           environment);
}

EXPORT int execveat(int folder, const char *path, char *const arguments[],
                    char *const environment[], int flags)
{
    return replace_program((struct launch){.way = BY_EXECVEAT,
                                           .path = path,
                                           .arguments = arguments,
                                           .descriptor = folder,
                                           .flags = flags},
                           environment);
}

EXPORT int fexecve(int descriptor, char *const arguments[], char *const environment[])
{
    return replace_program(
        (struct launch){
            .way = BY_FEXECVE, .path = "", .arguments = arguments, .descriptor = descriptor},
        environment);
}

EXPORT int execv(const char *path, char *const arguments[])
{
    agent_start();
    return execve(path, arguments, environ);
}

EXPORT int execvp(const char *name, char *const arguments[])
{
    agent_start();
    return execvpe(name, arguments, environ);
}

static int exec_list(struct launch launch, const char *first, va_list rest, bool lists_environment)
{
    agent_start();
    va_list counting;
    va_copy(counting, rest);
    size_t count = 1;
    for (const char *argument = first; argument; argument = va_arg(counting, const char *))
        count++;
    va_end(counting);
    char *arguments[count];
    for (size_t i = 0; i < count; i++)
        arguments[i] = i ? va_arg(rest, char *) : (char *)first;
    launch.arguments = arguments;
    return replace_program(launch, lists_environment ? va_arg(rest, char **) : environ);
}

#define LIST_HOOK(name, launch_way, lists_environment) \
    EXPORT int name(const char *path, const char *first, ...) \
    { \
        va_list rest; \
        va_start(rest, first); \
        int result = exec_list((struct launch){.way = launch_way, .path = path}, first, rest, \
                               lists_environment); \
        va_end(rest); \
        return result; \
    }
LIST_HOOK(execl, BY_EXECVE, false)
LIST_HOOK(execle, BY_EXECVE, true)
LIST_HOOK(execlp, BY_EXECVPE, false)

#define SPAWN_HOOK(name, launch_way) \
    EXPORT int name(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, \
                    const posix_spawnattr_t *attributes, char *const arguments[], \
                    char *const environment[]) \
    { \
        return launch_program((struct launch){.way = launch_way, \
                                              .path = path, \
                                              .arguments = arguments, \
                                              .pid = pid, \
                                              .actions = actions, \
                                              .attributes = attributes}, \
                              environment); \
    }
SPAWN_HOOK(posix_spawn, BY_SPAWN)
SPAWN_HOOK(posix_spawnp, BY_SPAWNP)

static char *append_quoted(char *end, const char *text)
{
    *end++ = '\'';
    for (; *text; text++)
        end = *text == '\'' ? stpcpy(end, "'\\''") : mempcpy(end, text, 1);
    return stpcpy(end, "' ");
}

/* system and popen spawn their shell inside the C library, where no hook sees it. So that shell is
 * told to become another, with the agent. Any user can read that command line, so it holds no
 * secret. Returns NULL if the command is to run as it is. */
static char *command_with_agent(const char *command)
{
    enum { LONGEST_COMMAND = 24 << 10 }; /* Quoted, it still fits in one argument. */
    agent_start();
    const struct invitation *invitation = invitation_for(environ);
    if (!invitation || !command)
        return NULL;
    struct attempt attempt =
        announce(invitation, "/bin/sh", inspect_program(AT_FDCWD, "/bin/sh"), 0);
    if (!attempt.agent)
        return NULL;
    char preload[environment_preload_size(attempt.agent, environ)];
    char spool_entry[environment_spool_size()];
    size_t size = strlen(command) + sizeof preload + sizeof spool_entry;
    char *wrapped = size < LONGEST_COMMAND ? malloc(4 * size + 64) : NULL;
    if (!wrapped)
        return NULL;
    environment_write_preload(preload, attempt.agent, environ);
    environment_write_spool(spool_entry, attempt.exec_id);
    char *end = append_quoted(append_quoted(stpcpy(wrapped, "export "), preload), spool_entry);
    strcpy(append_quoted(stpcpy(end, "; exec /bin/sh -c -- "), command), "sh");
    return wrapped;
}

EXPORT int system(const char *command)
{
    char *wrapped = command_with_agent(command);
    int status = REAL(system)(wrapped ? wrapped : command);
    free(wrapped);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    char *wrapped = command_with_agent(command);
    FILE *stream = REAL(popen)(wrapped ? wrapped : command, mode);
    free(wrapped);
    return stream;
}

/* The first versions run a file that the kernel refuses with the shell. */
KEEP_FIRST_VERSION(posix_spawn)
KEEP_FIRST_VERSION(posix_spawnp)
