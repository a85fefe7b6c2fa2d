#include "outside/discovery.h"

#include "outside/endings.h"

static void follow_exec(struct process *process)
{
    char name[NAME_ROOM];
    if (request.has_agent)
        threads_reopen(process);
    else if (process_read_program(process, name))
        threads_note_exec(process->pid, name, now());
}

void discover(void)
{
    /* With an agent the times are its own. Otherwise all of a newcomer's CPU time counts. */
    uint64_t born = request.has_agent ? 0 : now();
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (thread->has_stirred) {
            thread->has_stirred = false;
            thread->process->has_stirred = true;
            thread->has_had_children |= threads_discover_children(thread, born);
        }
    for (struct process *process = processes, *next; process; process = next) {
        next = process->next;
        if (!process->has_stirred)
            continue;
        process->has_stirred = false;
        threads_discover_threads(process, born);
        if (target_is_gone(&process->target))
            follow_exec(process);
    }
}
