/* What happens as one strand stops running and another goes on. All of this needs the lock. */
#pragma once

#include "methods/tasks/strands.h"

void switching_resume(struct strand *strand, bool is_cancelled);
/* Ends the strand's spans and its await, and frees it. */
void switching_end(struct strand *strand);
