#include "outside/discovery.h"

#include "outside/endings.h"
#include "outside/guests.h"

#include <errno.h>
#include <signal.h>

static void follow_exec(struct process *process)
{
    char name[NAME_ROOM];
    if (process->has_agent)
        threads_reopen(process);
    else if (process_read_program(process, name))
        threads_note_exec(process->pid, name, now());
}

static void receive_guest(int pid)
{
    char name[NAME_ROOM];
    if (process_read_program(&(struct process){.pid = pid}, name)) {
        threads_note_exec(pid, name, now());
        find_process(pid)->has_stirred = true;
    } else if (kill(pid, 0) != 0 && errno == ESRCH) {
        guests_take(pid);
    }
}

/* With an agent the times are its own. Otherwise all of a newcomer's CPU time counts. */
static uint64_t birth_under(const struct process *process)
{
    return process->has_agent ? 0 : now();
}

void discover(void)
{
    if (!request.event_count)
        guests_look_for_execs(receive_guest);
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (thread->has_stirred && !target_has_events(&thread->process->target)) {
            thread->has_stirred = false;
            thread->process->has_stirred = true;
            thread->has_had_children |=
                threads_discover_children(thread, birth_under(thread->process));
        }
    for (struct process *process = processes, *next; process; process = next) {
        next = process->next;
        if (!process->has_stirred || target_has_events(&process->target))
            continue;
        process->has_stirred = false;
        threads_discover_threads(process, birth_under(process));
        if (target_is_gone(&process->target))
            follow_exec(process);
    }
}
