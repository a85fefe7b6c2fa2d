#include "methods/tasks/switching.h"

#include "agent/methods.h"
#include "methods/tasks/awaiting.h"
#include "methods/tasks/scopes.h"

void switching_resume(struct strand *strand, bool is_cancelled)
{
    awaiting_end(strand);
    strand_enter(strand);
    strand->has_started = true;
    methods_resume_task(&strand->task, is_cancelled);
}

void switching_end(struct strand *strand)
{
    scopes_close_all(strand);
    awaiting_forget(strand);
    strand_free(strand);
}
