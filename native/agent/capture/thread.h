/* The threads of this process that the agent follows. */
#pragma once

#include "agent/capture/lane.h"
#include "agent/capture/native_trail.h"
#include "agent/capture/nesting.h"
#include "agent/capture/owner.h"
#include "agent/capture/process.h"
#include "agent/capture/python_trail.h"
#include "agent/capture/runnable.h"

#include <signal.h>

struct thread {
    struct thread *next; /* See base/reusable.h. */
    _Atomic bool is_taken;
    _Atomic int tid; /* 0 unless the thread is running. Set last, and read first. */
    uint32_t id, process;
    bool was_running; /* before the recording began */
    uintptr_t handle; /* its pthread_t */
    _Atomic bool is_walking;
    struct runnable_start runnable;
    uintptr_t stack_top, stack_size;
    stack_t signal_stack;

    /* Whom it works for now. */
    uint32_t context;
    struct owner owner;
    struct footing footing;

    /* The sampler's. Whoever takes one from here frees it. */
    _Atomic int timer_plus_one;
    void *_Atomic event;

    _Atomic uint64_t glimpsed_at; /* its CPU time when another thread last read its stack */

    uintptr_t python_states[4], newest_interpreter;
    size_t python_state_count;
    uint64_t python_name_digest, kernel_name_digest;

    /* How a thread that is being created starts. */
    const struct thread *creator;
    void *(*routine)(void *);
    void *argument;
    bool blocks_agent_signal;
    bool unblocks_unseen; /* as Go's threads do, without the C library */

    struct nesting nesting;
    struct python_trail python_trail;
    /* Last, so that a thread that never needs it never touches it. */
    struct native_trail native_trail;
};

extern void *__libc_stack_end;

/* Every entry, taken or not. */
extern struct thread *_Atomic threads;
/* NULL in a thread that is not followed. */
extern THREAD_LOCAL struct thread *this_thread;

/* In a recording that began inside the program, takes in a thread that is older. Otherwise NULL. */
extern bool (*thread_adopter)(void);

static inline bool thread_is_current(void)
{
    return this_thread && this_thread->process == process_id();
}

static inline bool thread_is_recorded(void)
{
    return is_recording() && !spool_is_closed() &&
           (thread_is_current() || (thread_adopter && thread_adopter()));
}

/* An entry for a thread that is about to begin, or NULL if there is no memory. */
struct thread *thread_reserve(void);
void thread_release(struct thread *thread);
/* Gives an entry a new id, and makes it forget what it has recorded. */
void thread_renew(struct thread *thread);

/* Set around reads of the thread's Python frames. Returns the earlier state. */
static inline bool thread_set_walking(struct thread *thread, bool is_walking)
{
    bool was_walking = atomic_load_explicit(&thread->is_walking, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    /* The frames may be unmapped once this is seen to be false, so their reads come first. */
    atomic_store_explicit(&thread->is_walking, is_walking, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
    return was_walking;
}

/* Waits, for a moment at most, until no other thread is reading its Python frames. */
void threads_await_walks(void);

/* By a pthread_t: the running thread or NULL, and the kernel's id for it or 0. */
struct thread *threads_find(uintptr_t handle);
int threads_find_tid(uintptr_t handle);
/* Whether the caller has created a thread that has yet to run, and so cannot be found. */
bool threads_have_unborn_child(void);

/* In a forked child: only the caller lives on, and it needs a new id. */
void threads_forget_others(void);
