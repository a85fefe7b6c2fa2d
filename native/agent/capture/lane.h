/* A lane is what one thread needs to record something: scratch space and a spool writer.
 *
 * Lanes are borrowed, not owned, so memory follows the threads that run at once, and a signal
 * handler that interrupts a hook takes a second lane. */
#pragma once

#include "base/copied_memory.h"
#include "base/own_memory.h"
#include "spool/facts.h"
#include "spool/known.h"
#include "walk/merge/merge.h"

#include <limits.h>

struct lane {
    _Atomic bool is_borrowed;
    struct spool_writer writer;
    struct own_memory own_memory;
    struct memory *memory;
    struct native_stack native;
    struct python_stack python;
    struct lane_scratch {
        char path[PATH_MAX];
        struct native_frame native[DEEPEST_STACK];
        struct python_frame python[DEEPEST_STACK];
        struct merged_frame merged[2 * DEEPEST_STACK + 2];
        struct copied_memory copies;
    } *scratch;
};

bool lanes_create(void);

/* Never waits. Returns NULL, and counts a loss, if no lane is free. */
struct lane *lane_borrow(void);
void lane_return(struct lane *lane);

/* Gives back the memory of those that are not borrowed. */
void lanes_rest(void);

/* These write through a lane borrowed for the purpose. */
void record_all(const void *records, uint32_t count);

#define RECORD_FACT(name, ...) \
    do { \
        struct lane *borrowed = lane_borrow(); \
        if (borrowed) { \
            write_##name##_fact(&borrowed->writer, (struct name##_fact){__VA_ARGS__}); \
            lane_return(borrowed); \
        } \
    } while (0)

/* Gives the id of what has that digest, and records a fact with that id if nobody has. */
#define IDENTIFY(name, digest, ...) TELL_IF_NEW(name, known_find(digest), __VA_ARGS__)
#define TELL_IF_NEW(name, found, ...) \
    __extension__({ \
        struct known_id identity = found; \
        struct lane *borrowed = identity.is_told ? NULL : lane_borrow(); \
        if (borrowed && write_##name##_fact(&borrowed->writer, \
                                            (struct name##_fact){.id = identity.id, __VA_ARGS__})) \
            known_mark_told(identity); \
        if (borrowed) \
            lane_return(borrowed); \
        identity.id; \
    })
