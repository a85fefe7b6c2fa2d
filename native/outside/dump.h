/* One look at each thread and task. src/cutaway/dump/library.py drives it, after cutaway_begin, and
 * judges whether a thread stood still while it was read. */
#pragma once

#include "outside/threads.h"
#include "walk/cpython/frames.h"

struct dumped_stack {
    uint64_t id, python_count;
    const struct python_frame *python_frames; /* innermost first, and valid until the next walk */
};

struct dumped_thread {
    uint64_t inner_tid, handle;
};

struct dumped_variable {
    uint64_t module, address;
};

/* Reads all that can be read ahead, so that no thread waits for it. */
EXPORT struct process *cutaway_dump_open(int pid);
EXPORT struct dumped_thread cutaway_dump_thread(struct process *process, int tid);
EXPORT struct dumped_stack cutaway_dump_blocked(int tid, uintptr_t sp, uintptr_t pc);
/* Its frames are none unless it is suspended. */
EXPORT struct dumped_stack cutaway_dump_coroutine(struct process *process, uintptr_t coroutine);
EXPORT bool cutaway_dump_holds_gil(int tid);
EXPORT bool cutaway_dump_is_in_gil(struct process *process, uintptr_t address);
/* The module is 0 if the address lies in none's data. */
EXPORT struct dumped_variable cutaway_dump_variable(struct process *process, uintptr_t address);
