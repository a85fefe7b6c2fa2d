/* A thread's files in /proc. These keep no state of the sampler's, so the stopper uses them too. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Ends the text with a zero. `kept` is NULL, or a place for the descriptor that begins as -1. */
ssize_t proc_read(int pid, int tid, const char *name, int *kept, char *text, size_t size);
/* The last number on the line that has this label, or 0. */
unsigned long proc_number(int pid, int tid, const char *name, const char *label, int base);
/* The letter in its stat file, or 0 if it is gone. */
char proc_state(int pid, int tid);

struct schedule {
    uint64_t running, runnable, slices;
};
bool proc_read_schedule(int pid, int tid, int *kept, struct schedule *schedule);
