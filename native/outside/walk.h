/* The stacks of another process's threads. No stack is put together from different moments. */
#pragma once

#include "outside/go_chain.h"
#include "outside/threads.h"

struct walked {
    uint64_t stack, loop_turn;
    uint32_t context;  /* 0 if it works for itself */
    bool lacks_python; /* Not all of its Python frames could be recalled. */
};

/* For a thread that is off its processor. Nothing is recorded if it has run meanwhile. */
struct walked walk_still(struct thread *thread, const struct registers *registers,
                         bool (*has_stood_still)(struct thread *));

/* The thread to walk a parked goroutine as: the one that called into Go, if Python did, and else
 * the leader. NULL if that cannot be told yet. */
struct thread *walk_find_caller_of_go(struct thread *leader, const struct registers *registers);

/* The longest time from a sample to the context switch that it brings about. */
enum { LONGEST_HANDOVER = 100000 };

struct sampled {
    struct registers registers;
    struct stack_copy copy;
    const uint64_t *kernel; /* return addresses, innermost first */
    size_t kernel_count;
    struct return_addresses by_frame_pointers;
    /* A precise sample's own address is earlier than where its interrupt came; see precise.h. */
    uintptr_t kernel_address, interrupted_at;
    uintptr_t precise_address; /* if the registers no longer have it */
    bool is_in_user_mode;
    bool is_held;         /* The thread left its processor at once. */
    bool comes_in_bursts; /* as page faults do, and time does not */
    bool (*has_stayed_off)(struct thread *);
};

/* Leaves a precise sample's registers with an address from which its stack can be walked. */
void walk_choose_start(struct thread *thread, struct sampled *sampled);

/* For a thread that has left its processor. Nothing is recorded unless it is where it was. */
struct walked walk_held(struct thread *thread, const struct sampled *sampled);

/* For a thread that has run on since the kernel copied its registers and its stack. */
struct walked walk_sample(struct thread *thread, const struct sampled *sampled);

void record_loop_turn(const struct thread *thread, uint64_t time, uint64_t turn);

/* Whom it works for now, by the agent's word; or 0. */
uint32_t walk_context_of(const struct thread *thread);
