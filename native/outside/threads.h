/* The processes and threads that the sampler knows. */
#pragma once

#include "base/blocked_call.h"
#include "outside/proc_files.h"
#include "outside/request.h"
#include "outside/target.h"
#include "walk/cpython/objects.h"

enum { LONGEST_NAME = 15 }; /* that the kernel keeps */
enum { NAME_ROOM = 32 };

struct process {
    struct process *next;
    int pid;
    uint32_t id;
    bool has_agent; /* which then tells of the process and its threads itself */
    struct target target;
    struct recalled_stack *recalled[256]; /* owned; see walk.c */
    struct go_locks *go_locks;            /* owned; see go_locks.c */
    uintptr_t task_set;                   /* see task_list.c */
    uint64_t next_task_search, next_state_search;
    bool has_stirred, is_in_other_namespace; /* of PIDs */
    int thread_count, exited_count;
};

struct sampled_wait {
    uint64_t start; /* 0 if there is none */
    uintptr_t address;
    uint32_t expected;
};

struct thread {
    struct thread *next, *next_in_bucket;
    struct process *process;
    int tid, inner_tid; /* the second as its own PID namespace has it */
    uint32_t id;
    char name[LONGEST_NAME + 1];
    int schedstat, syscall; /* descriptors, or -1 */
    bool has_run;           /* since its clock was last recorded, or just before */
    bool has_clock;
    uint64_t recorded_clock;
    uint64_t exited_at; /* It is kept a while longer, since the kernel's clean-up is sampled too. */
    uintptr_t python_state, handle;
    uint64_t name_digest, walk_count;
    uint64_t watch; /* see rings.c */
    bool runs_loop;
    struct footprint footprint;

    struct outside_sample_record
        owed[MOST_EVENTS]; /* samples that wait for the next that is held */
    struct missed_call {
        uintptr_t pc, sp;
        struct outside_sample_record sample;
    } missed_calls[4]; /* and those that wait for one in the same system call */
    struct registers last_sampled;
    uint64_t last_sampled_at;

    uint64_t polled_at, stirred_at;
    struct schedule schedule;
    uint64_t runnable_before; /* the recording began */
    bool is_blocked;
    uintptr_t blocked_sp;          /* when its stack was last walked for that */
    struct off_cpu_record blocked; /* the time in one place that is yet to be recorded */
    uint64_t blocked_turn;
    bool was_looked_at, needs_another_look;
    struct sampled_wait sampled_wait;

    bool has_stirred, has_had_children; /* see discovery.c */
    struct {
        struct thread *next_due;
        struct schedule seen;
        uint64_t seen_at, stirred_at;
        uint64_t sampled_clock; /* how much of its CPU time the samples stand for */
        uint64_t transfer_stack;
        bool makes_fragile_calls;
    } stops; /* see stopped_samples.c */
};

/* It forgets what earlier reads have fetched. */
static inline struct python_reader process_reader(struct process *process)
{
    return (struct python_reader){&process->target.python,
                                  target_begin_walk(&process->target, NULL)};
}

extern struct thread *threads;
extern struct process *processes;

/* These make what is not known yet. A time of 0 means that it was there all along. */
struct process *process_for(int pid, uint64_t born);
struct thread *thread_for(int pid, int tid, uint64_t born);

/* Without a name, it is a fork and has its parent's. */
struct process *begin_process(int pid, const struct process *parent, const char *name,
                              uint64_t time);
struct thread *begin_thread(struct process *process, int tid, uint64_t born, bool has_run);

struct process *find_process(int pid);
struct thread *thread_find(int tid);
struct thread *thread_known_inside_as(const struct process *process, int inner_tid);
void thread_note_exit(struct thread *thread, uint64_t time);
/* Frees it, and its process if it was the last. thread_end first records what it owes. */
void thread_remove(struct thread *thread, uint64_t time);
void thread_rename(struct thread *thread, const char *name, uint64_t time);
void threads_note_fork(int parent, int pid, uint64_t time);

/* For an exec that nothing announced. */
void threads_reopen(struct process *process);
void threads_discover_threads(struct process *process, uint64_t born);
/* Returns whether it has any. */
bool threads_discover_children(const struct thread *thread, uint64_t born);
/* Returns false if the process has ended, or is in the middle of an exec. */
bool process_read_program(const struct process *process, char name[NAME_ROOM]);

bool read_name(int pid, int tid, char name[NAME_ROOM]);
/* Reads one of a thread's files in /proc, keeping it open if given a place for the descriptor. */
bool thread_read(const struct thread *thread, const char *name, int *descriptor, char *text,
                 size_t size);
struct blocked_call thread_read_call(const struct thread *thread, int *descriptor);
bool thread_read_schedule(struct thread *thread, struct schedule *schedule);
