/* The stacks of another process's threads. No stack is put together from different moments. */
#pragma once

#include "outside/tasks.h"

struct walked {
    uint64_t stack, loop_turn;
};

/* For a thread that is stopped or blocked. Nothing is recorded unless it has not run meanwhile,
 * which `schedule` tells, if it is given. */
struct walked walk_still(struct task *task, const struct registers *registers,
                         const struct schedule *schedule);

struct sampled {
    struct registers registers;
    struct stack_copy copy;
    const uint64_t *kernel; /* return addresses, innermost first */
    size_t kernel_count;
};

/* For a thread that has run on since the kernel copied its registers and its stack. */
struct walked walk_sample(struct task *task, const struct sampled *sampled);

void record_loop_turn(const struct task *task, uint64_t time, uint64_t turn);
