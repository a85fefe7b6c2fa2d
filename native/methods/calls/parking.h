/* Keeps each task's calls apart from the others', and times its suspensions. The strands' lock is
 * held for all of these. */
#pragma once

#include "agent/task.h"

void parking_suspend(struct task *task, const struct suspension *suspension);
void parking_resume(struct task *task, bool is_cancelled);
void parking_forget(struct task *task);
