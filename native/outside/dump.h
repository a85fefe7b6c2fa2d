/* One look at each thread and task. src/cutaway/dump/library.py drives it, and judges
 * whether a thread stood still while it was read. */
#pragma once

#include "outside/stopper.h"
#include "outside/task_list.h"
#include "walk/cpython/frames.h"

struct dumped_stack {
    uint64_t id, python_count;
    const struct python_frame *python_frames; /* innermost first, and valid until the next walk */
};

struct dumped_thread {
    uint64_t inner_tid, handle;
};

struct dumped_stop {
    enum stop_outcome outcome;
    bool waits_for_gil; /* It only woke to see whether that was free. */
    struct dumped_stack stack;
};

struct dumped_variable {
    uint64_t module, address;
};

/* Takes the descriptor of a spool over. */
EXPORT bool cutaway_dump_begin(int spool);
EXPORT void cutaway_dump_end(void);
/* Reads all that can be read ahead, so that no thread waits for it. */
EXPORT struct process *cutaway_dump_open(int pid);
EXPORT struct dumped_thread cutaway_dump_thread(struct process *process, int tid);
EXPORT struct dumped_stack cutaway_dump_blocked(int tid, uintptr_t sp, uintptr_t pc);
EXPORT bool cutaway_dump_is_fragile(long call);
/* See stopper.h for bystanders. A stop that was made lasts until cutaway_dump_release, which
 * returns whether it was in force all the while. */
EXPORT struct dumped_stop cutaway_dump_stop(int tid, const int *bystanders, size_t count);
EXPORT bool cutaway_dump_release(void);
/* `visit` must not call any of these. */
EXPORT void cutaway_dump_list_tasks(struct process *process, task_visitor *visit);
/* These have no frames unless the task is suspended. */
EXPORT struct dumped_stack cutaway_dump_greenlet(struct process *process, uintptr_t greenlet);
EXPORT struct dumped_stack cutaway_dump_coroutine(struct process *process, uintptr_t coroutine);
EXPORT bool cutaway_dump_holds_gil(int tid);
EXPORT bool cutaway_dump_is_in_gil(struct process *process, uintptr_t address);
/* The module is 0 if the address lies in none's data. */
EXPORT struct dumped_variable cutaway_dump_variable(struct process *process, uintptr_t address);
