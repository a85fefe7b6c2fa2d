/* The spool: one sparse file that every recorded process maps and appends to.
 *
 * After the header page come extents, each written by one process. In an extent, 32-byte records
 * grow from the front and the bytes that they refer to grow from the back.
 * src/cutaway/ingest/spool_file.py reads it. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SPOOL_MAGIC 0x324c4f4f50535743  /* "CWSPOOL2" */
#define EXTENT_MAGIC 0x544e455458455743 /* "CWEXTENT" */

enum method {
    METHOD_CPU = 1,
    METHOD_CONTENTION = 2,
    METHOD_CALLS = 4,
    METHOD_MEMORY = 8,
    METHOD_WALL = 16
};

/* The second half of the header's page is for what processes tell each other. */
enum { SHARED_AREA_OFFSET = 2048, SHARED_AREA_BYTES = 2048 };

enum { PASSWORD_BYTES = 16 };

/* What the recorder asks for. */
struct settings {
    uint64_t capacity; /* of the spool */
    uint64_t deadline; /* on the monotonic clock, or 0 */
    uint64_t period;
    uint64_t sample_bytes;
    uint64_t call_event_config;
    uint32_t call_event_type; /* one more than its perf type, or 0 */
    uint32_t methods;
    uint32_t may_use_perf;
    uint32_t may_see_kernel;
    uint32_t nonce; /* random */
    uint32_t most_paths;
    uint64_t owner; /* the recorder's user id */
    /* By these, a process that has the spool and the recorder know each other; see hooks/door.h. */
    uint8_t password[PASSWORD_BYTES], countersign[PASSWORD_BYTES];
    /* Each starts with + or - and ends with a zero. An empty one ends the list. */
    char patterns[1536];
};

struct spool_header {
    uint64_t magic;
    _Atomic uint64_t used;
    _Atomic uint64_t lost_records;
    _Atomic uint32_t last_id;
    _Atomic uint32_t closed;
    _Atomic uint32_t is_full;
    _Atomic uint32_t lacked_memory; /* in some process, under that process's limits */
    _Atomic uint32_t started_samplers;
    _Atomic uint32_t awaits_resume; /* All processes are paused until one resumes. */
    struct settings settings;
};
_Static_assert(sizeof(struct spool_header) <= SHARED_AREA_OFFSET, "the shared area follows");

struct extent_header {
    uint64_t magic;
    uint32_t size;
    _Atomic uint32_t record_count;
    uint32_t data_start;
    uint32_t padding[3];
};

enum record_type {
    RECORD_NODE = 1,
    RECORD_SAMPLE,
    RECORD_THREAD_CLOCK,
    RECORD_THREAD,
    RECORD_THREAD_NAME,
    RECORD_PROCESS,
    RECORD_PROCESS_END,
    RECORD_EXEC,
    RECORD_EXEC_FAILED,
    RECORD_MODULE,
    RECORD_CODE,
    RECORD_INTERPRETER,
    RECORD_NOTICE,
    RECORD_KILLED,
    RECORD_WAIT,
    RECORD_WAIT_OBJECT,
    RECORD_WAIT_END,
    RECORD_RELEASE,
    RECORD_OWNER,
    RECORD_RESOURCE,
    RECORD_BLOCKS,
    RECORD_TICKS,
    RECORD_BUILTIN,
    RECORD_CALL_TOTALS,
    RECORD_HEAP_TOTALS,
    RECORD_TYPE,
    RECORD_TABLE_BYTES,
    RECORD_EVENT,
    RECORD_OFF_CPU,
    RECORD_LOOP_TURN,
    RECORD_ADDRESS_SPACE,
    RECORD_THREAD_END,
    RECORD_MARK,
    RECORD_PAUSE,
    RECORD_PACE,
    RECORD_CODE_NOTE,
    RECORD_TITLE,
    RECORD_RUNNABLE, /* the value is how long the thread has waited for a processor so far */
};

/* A frame is its kind in the top two bits, then a module or code id, then an offset. */
enum frame_kind { FRAME_ADDRESS, FRAME_NATIVE, FRAME_PYTHON, FRAME_MARKER };
enum { FRAME_KIND_SHIFT = 62, FRAME_ID_SHIFT = 34, ID_LIMIT = 1 << 28 };
/* A FRAME_ADDRESS has, above the address, its address space's tag, or all ones for the kernel. */
enum { SPACE_TAG_SHIFT = 47, KERNEL_TAG = (1 << 15) - 1 };
enum marker { MARKER_CUT = 1, MARKER_PATH_LIMIT, MARKER_JIT };
/* The offset of a frame that stands for a whole Python function. */
#define WHOLE_FUNCTION ((1ul << FRAME_ID_SHIFT) - 1)

static inline uint64_t make_frame(enum frame_kind kind, uint64_t id, uint64_t offset)
{
    return (uint64_t)kind << FRAME_KIND_SHIFT | id << FRAME_ID_SHIFT | offset;
}

#define UNKNOWN_OFFSET UINT32_MAX

/* A stack's id is a hash of its frames, so processes agree on it without talking. */
struct node_record {
    uint8_t type, padding[3];
    uint32_t offset_in_function;
    uint64_t stack, parent, frame;
};

/* The signal of a sample that is HELD_UP was blocked for a while, so it has no stack. */
enum sample_flag { SAMPLE_SYSTEM = 1, SAMPLE_TICK = 2, SAMPLE_COLLECTING = 4, SAMPLE_HELD_UP = 8 };

struct sample_record {
    uint8_t type, flags;
    uint16_t cpu;
    uint32_t thread;
    uint64_t timestamp, stack, weight;
};

/* The sampler outside writes sample records too, with a tid for the thread:
 * RECORD_EVENT:     flags the event's place in the request, weight a number of its periods
 * RECORD_OFF_CPU:   flags the state, for `weight` nanoseconds up to the timestamp; a stack of 0 is
 *                   wherever the thread was last sampled
 * RECORD_LOOP_TURN: `stack` tells apart the turns of an asyncio loop that is in a callback */
enum thread_state { STATE_RUNNING, STATE_RUNNABLE, STATE_GIL, STATE_LOCK, STATE_IO, STATE_SLEEP };

/* A wait is on a channel, through which releases wake it, and for a resource, which the user
 * knows: a Queue is one resource, but has a new channel for each wait. */
enum wait_kind {
    WAIT_MUTEX,
    WAIT_RWLOCK,
    WAIT_SEMAPHORE,
    WAIT_CONDITION,
    WAIT_JOIN,
    WAIT_GIL,
    WAIT_PYTHON_LOCK,
    WAIT_PYTHON_CONDITION,
    WAIT_INTERPRETER,
};
enum wait_outcome { WAIT_ACQUIRED, WAIT_TIMED_OUT, WAIT_INTERRUPTED, WAIT_REFUSED };

/* RECORD_WAIT:        flags the kind, value the stack; a RECORD_WAIT_OBJECT follows it
 * RECORD_WAIT_OBJECT: flags whether it continues an acquisition, value the resource
 * RECORD_WAIT_END:    flags the outcome, value the wait's timestamp
 * RECORD_RELEASE:     value the stack
 * RECORD_OWNER:       value the tid of the thread that holds the channel's lock */
struct lock_record {
    uint8_t type, flags, padding[2];
    uint32_t thread;
    uint64_t timestamp, value, channel;
};

/* An extent that starts with a RECORD_BLOCKS, whose flags give a type, has structs of that type
 * as its data. They are counters that the agent updates in place, so a kill loses nothing. */

/* One call path on one thread, for one slice of time. Times are in ticks. */
enum { EXTREME_COUNT = 4 }; /* inclusive and exclusive, of elapsed and of application time */
struct call_totals {
    uint64_t stack;
    uint32_t thread, transitions;
    uint64_t first, last; /* `last` is odd while the path is the one that runs */
    uint64_t calls, resumes;
    int64_t elapsed, overhead; /* The first includes the second. */
    int64_t switched;          /* the intervals that held a transition, less their overhead */
    int64_t off_cpu;           /* nanoseconds */
    int64_t events;
    uint64_t inverted_shortest[EXTREME_COUNT], longest[EXTREME_COUNT];
};

/* Stands for the type of a block that is not a Python object. */
enum allocator {
    BY_MALLOC = ID_LIMIT,
    BY_CALLOC,
    BY_REALLOC,
    BY_MEMALIGN,
    BY_NEW,
    BY_MMAP,
    BY_PYMEM,
    BY_PYOBJECT,
    BY_RESERVATION, /* a mapping with MAP_NORESERVE */
};

/* What happened in one slice of time to the blocks of one stack, type and allocating thread. */
struct heap_totals {
    uint64_t stack;
    uint32_t thread, type;
    uint64_t first, last;
    int64_t allocations, bytes, freed_allocations, freed_bytes;
    double lifetimes;
    uint64_t longest_lifetime;
    /* The process's latest peak when this was last updated. The next two are as of that peak. */
    uint64_t peak;
    int64_t bytes_at_peak, untouched_at_peak, untouched_at_end;
};

enum thread_flag { THREAD_WAS_RUNNING = 1 }; /* before the recording began */
enum pause_scope {
    PAUSE_RECORDING,
    PAUSE_PROCESS,
    PAUSE_THREAD
}; /* The value tells on from off. */
/* A RECORD_CODE_NOTE's flags. Its id is a code object's, and its fields are Python texts:
 * NOTE_METHOD: the class, the method, the class's module and that module's file
 * NOTE_CELL:   none; the value is the cell's number
 * NOTE_TEXT:   none; the value is the digest of the source text
 * NOTE_LINES:  some lines of the text with that digest; the id is the first one's index */
enum code_note { NOTE_METHOD = 1, NOTE_CELL, NOTE_TEXT, NOTE_LINES };
enum clock_flag { CLOCK_LAST = 1, CLOCK_STOPS_SAMPLER /* until the thread's next reading */ };
enum name_flag { NAME_FROM_PYTHON = 1 };
enum module_role { ROLE_LIBRARY, ROLE_INTERPRETER, ROLE_AGENT };
enum notice {
    NOTICE_NO_TIMER = 1,
    NOTICE_SECCOMP,
    NOTICE_GREENLETS,
    NOTICE_NO_MONITORING,
    NOTICE_NO_STOPS,
    NOTICE_NO_READING,
    NOTICE_SAMPLES_LOST,
    NOTICE_NO_COUNTER,
    NOTICE_TOO_DEEP,
    NOTICE_THROTTLED,
    NOTICE_SANITIZED_LOCKS,
    NOTICE_OWN_MALLOC,
    NOTICE_FREE_LISTS,
};

/* Whether the agent can be loaded into a program, and if not, why. */
enum verdict {
    VERDICT_FOLLOWED,
    VERDICT_STATIC,
    VERDICT_PRIVILEGED,
    VERDICT_FOREIGN,
    VERDICT_GO,
    VERDICT_UNREADABLE,
    VERDICT_OUT_OF_REACH,
    VERDICT_MISSING,
    VERDICT_NO_ROOM,
};

/* Every other record. Its data is a run of fields, each a 32-bit length and that many bytes. */
struct fact_record {
    uint8_t type, flags, padding[2];
    uint32_t id;
    uint64_t timestamp, value;
    uint32_t data_offset, data_size;
};

enum { RECORD_BYTES = 32 };
_Static_assert(sizeof(struct extent_header) == RECORD_BYTES, "records follow the header");
_Static_assert(sizeof(struct node_record) == RECORD_BYTES, "records have one size");
_Static_assert(sizeof(struct sample_record) == RECORD_BYTES, "records have one size");
_Static_assert(sizeof(struct fact_record) == RECORD_BYTES, "records have one size");
