/* Gives the growth of the process's resident memory to the stacks that touched the pages.
 *
 * Only the kernel sees a first touch, and it tells only totals: each thread's page faults, and the
 * process's bytes. So those are read whenever a thread may have done much: after a long gap between
 * two calls of an allocator, at the kernel's ticks, and as small blocks take up fresh pages. */
#pragma once

#include "agent/capture/ledger.h"
#include "methods/heap/block.h"

/* From this size, filling a block or giving it back takes long enough to show as a gap. */
enum { SMALLEST_WATCHED = 64 << 10 };

extern THREAD_LOCAL struct growth_thread {
    uint64_t gap_ends; /* ticks: an event after this has come after a long gap */
    bool is_watching;  /* a large block that was just allocated or freed, until the next event */
} growth_thread;
extern uint64_t growth_long_gap;

void growth_begin_process(void);
void growth_begin_thread(void);
/* Reads the figures now. Without a frame, there is no stack to give them to. */
void growth_settle(const struct frame_link *frame);
/* What the thread has touched since it settled was the agent's. */
void growth_disown(void);

void growth_end_process(const struct frame_link *frame);

/* Around work for which the agent takes much memory. Returns whether a release must follow. */
bool growth_hold(void);
void growth_release(void);

/* All that follows is for a thread that holds no lock of the heap's. */

/* greenlet frees its copy of a stack when it has just overwritten the frames that the interpreter
 * still points at. So only at an allocation may they be read without checks. */
enum allocator_call { AT_ALLOCATION, AT_RELEASE };

void growth_after_gap(const struct frame_link *frame, uint64_t time, enum allocator_call call);

/* At each call of an allocator. */
HOT void growth_mind_gap(const struct frame_link *frame, uint64_t time, enum allocator_call call)
{
    if (__builtin_expect(time > growth_thread.gap_ends, 0))
        growth_after_gap(frame, time, call);
    else
        growth_thread = (struct growth_thread){.gap_ends = time + growth_long_gap};
}

void growth_note_pages(uintptr_t address, size_t size, uint32_t site, uint32_t context);

/* A fresh page is first entered by a block that crosses into it, or lies just past its start. */
HOT void growth_note_block(const struct block *block)
{
    enum { LONGEST_HEADER = 64 };
    if (__builtin_expect((block->address - LONGEST_HEADER) % SMALLEST_PAGE + LONGEST_HEADER +
                                 block->size >=
                             SMALLEST_PAGE,
                         0))
        growth_note_pages(block->address, block->size, block->site, block->context);
}

/* Before so many bytes may go back to the kernel, which would hide as much growth. Inside an
 * allocator, there is no frame. */
void growth_before_release(size_t size, const struct frame_link *frame);

/* In the handler of a tick, which has recorded the stack. */
void growth_note_sample(uint64_t stack, uint32_t context);
