/* What the hooks on allocators call. The inline parts are all that an unsampled block pays. */
#pragma once

#include "base/order.h"
#include "methods/heap/blocks.h"
#include "methods/heap/filter.h"
#include "spool/format.h"

extern THREAD_LOCAL struct heap_thread {
    int64_t until_sample; /* bytes; always 0 when every block is counted */
    /* Allocators call each other, and only the outermost call counts. */
    bool is_inside;
    /* operator new may throw, so it cannot set the above. It claims the next block instead. */
    bool is_in_new;
} heap_thread;

/* Called from inside a hook on Python's allocators, once the recording is over for good. */
extern void (*heap_when_python_idles)(void);

void heap_begin_process(void);
void heap_end_process(void);
void heap_continue_process(void);
void heap_note_mark(void);
void heap_forget_recording(void);
void heap_begin_thread(void);
void heap_end_thread(void);
void heap_note_sample(uint64_t stack, uint32_t context);

void heap_record_allocation(void *address, size_t size, enum allocator allocator,
                            const struct frame_link *frame);
void heap_record_free(void *address, enum allocator allocator);
/* For a live block that turns out not to be the program's. */
void heap_disown(void *address);

/* Around a reallocation, which may fail. The first returns whether the second is needed. */
bool heap_withdraw(void *address, enum allocator allocator, struct block *block);
void heap_settle(const struct block *block, bool is_freed);

void heap_record_mapping(void *address, size_t size, enum allocator allocator,
                         const struct frame_link *frame);
/* Returns whether any of the range was recorded. */
bool heap_record_unmapping(void *address, size_t size);

/* Around a call that may take a range's pages out of RAM. */
void heap_before_release(void *start, size_t size, const struct frame_link *frame);
void heap_after_release(const struct frame_link *frame);

/* Evaluates `call`, which frees the block. It is noted first: then another thread may be given the
 * address. */
#define HEAP_FREE(allocator, address, call) \
    do { \
        if (!heap_may_hold(address) || heap_thread.is_inside) { \
            call; \
        } else { \
            heap_thread.is_inside = true; \
            heap_record_free(address, allocator); \
            call; \
            flag_lower(&heap_thread.is_inside); \
        } \
    } while (0)

/* A macro, so that only a block that is recorded needs the hook's frame. */
#define HEAP_NOTE_ALLOCATION(address, size, allocator) \
    if ((address) && \
        __builtin_expect((heap_thread.until_sample -= (int64_t)((size) + !(size))) < 0, 0)) \
    heap_record_allocation(address, size, allocator, THIS_FRAME)

/* Evaluates `call`, which returns a block or NULL. `old` is a block that it replaces, or NULL. */
#define HEAP_ALLOCATE(allocator, old, size, call) \
    __extension__({ \
        void *allocated; \
        if (__builtin_expect(heap_thread.is_inside, 0)) { \
            allocated = (call); \
        } else { \
            struct block replaced; \
            heap_thread.is_inside = true; \
            bool is_withdrawn = \
                (old) && heap_may_hold(old) && heap_withdraw(old, allocator, &replaced); \
            allocated = (call); \
            if ((old) && is_withdrawn) \
                heap_settle(&replaced, allocated || !(size)); \
            HEAP_NOTE_ALLOCATION(allocated, size, allocator); \
            flag_lower(&heap_thread.is_inside); \
        } \
        allocated; \
    })
