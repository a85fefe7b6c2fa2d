/* Made by tools/write_spool_format.py from src/cutaway/spool, which says what each field means. */
/* clang-format off */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SPOOL_MAGIC "CWSPOOL5"
#define EXTENT_MAGIC "CWEXTENT"
enum { SHARED_AREA_OFFSET = 2048 };
enum { SHARED_AREA_BYTES = 2048 };
enum { FREE_EXTENTS_OFFSET = 4096 };
enum { SMALLEST_EXTENT = 4096 };
enum { EXTENT_SIZE_COUNT = 14 };
enum { PATTERN_BYTES = 1440 };
enum { SPAN_PATTERN_BYTES = 320 };
enum { MOST_CORE_KINDS = 4 };
enum { PASSWORD_BYTES = 16 };
enum { FIRST_EXEC_ID = 1 };
enum { FIRST_KNOWN_ID = 2 };
enum { RECORD_BYTES = 32 };
enum { ID_LIMIT = 268435456 };
enum { FIRST_PASSING_ID = 536870912 };
enum { REMEMBERED_CONTEXTS = 128 };
enum { FRAME_KIND_SHIFT = 62 };
enum { FRAME_ID_SHIFT = 34 };
#define WHOLE_FUNCTION 0x3fffffffful
enum { SPACE_TAG_SHIFT = 48 };
enum { KERNEL_TAG = 16383 };
#define UNKNOWN_OFFSET 0xfffffffful
enum { EXTREME_COUNT = 5 };
enum { MOST_GRAPH_SECONDS = 5 };
enum { MOST_GRAPH_NODES = 6000000 };
enum { MOST_GRAPH_EDGES = 6000000 };
enum { SMALLEST_GRAPHED_CHILD = 8000000 };
enum { ORDER_BYTES = 512 };
enum { TOKEN_BYTES = 16 };
enum { LOADER_PATIENCE_SECONDS = 3 };
#define PLANNER_SUFFIX "-plans"
enum { CHECKED_BYTES = 16 };
enum { STUB_ALIGNMENT = 16 };

enum method_flag {
    METHOD_CPU = 1,
    METHOD_CONTENTION = 2,
    METHOD_CALLS = 4,
    METHOD_MEMORY = 8,
    METHOD_WALL = 16,
};

enum verdict {
    VERDICT_FOLLOWED = 0,
    VERDICT_STATIC = 1,
    VERDICT_PRIVILEGED = 2,
    VERDICT_FOREIGN = 3,
    VERDICT_GO = 4,
    VERDICT_UNREADABLE = 5,
    VERDICT_OUT_OF_REACH = 6,
    VERDICT_MISSING = 7,
    VERDICT_NO_ROOM = 8,
};

enum answer {
    ANSWER_RECORDING = 1,
    ANSWER_DETACHED = 2,
    ANSWER_BUSY = 3,
    ANSWER_NO_SPOOL = 4,
};

enum frame_kind {
    FRAME_ADDRESS = 0,
    FRAME_NATIVE = 1,
    FRAME_PYTHON = 2,
    FRAME_MARKER = 3,
};

enum frame_marker {
    MARKER_CUT = 1,
    MARKER_PATH_LIMIT = 2,
    MARKER_JIT = 3,
    MARKER_OTHER_THREAD = 4,
    MARKER_OTHER_PROCESS = 5,
};

enum sample_flag {
    SAMPLE_SYSTEM = 1,
    SAMPLE_TICK = 2,
    SAMPLE_COLLECTING = 4,
    SAMPLE_HELD_UP = 8,
    SAMPLE_TWO_PERIODS = 16,
    SAMPLE_FOUR_PERIODS = 32,
    SAMPLE_SIXTEEN_PERIODS = 64,
};

enum thread_state {
    STATE_RUNNING = 0,
    STATE_RUNNABLE = 1,
    STATE_GIL = 2,
    STATE_LOCK = 3,
    STATE_IO = 4,
    STATE_SLEEP = 5,
};

enum clock_role {
    CLOCK_PLAIN = 0,
    CLOCK_LAST = 1,
    CLOCK_STOPS_SAMPLER = 2,
};

enum primitive {
    WAIT_MUTEX = 0,
    WAIT_RWLOCK = 1,
    WAIT_SEMAPHORE = 2,
    WAIT_CONDITION = 3,
    WAIT_JOIN = 4,
    WAIT_GIL = 5,
    WAIT_PYTHON_LOCK = 6,
    WAIT_PYTHON_CONDITION = 7,
    WAIT_INTERPRETER = 8,
    WAIT_TASK_LOCK = 9,
    WAIT_TASK_SEMAPHORE = 10,
    WAIT_FUTEX = 11,
    WAIT_FUTEX_LOCK = 12,
    WAIT_FUTEX_SEMAPHORE = 13,
    WAIT_FUTEX_CONDITION = 14,
    WAIT_FUTEX_EVENT = 15,
    WAIT_FUTEX_JOIN = 16,
    WAIT_ONCE = 17,
    WAIT_OMP_CRITICAL = 18,
    WAIT_OMP_ATOMIC = 19,
    WAIT_OMP_ORDERED = 20,
    WAIT_EMPTY_SEMAPHORE = 21,
};

enum wait_outcome {
    WAIT_ACQUIRED = 0,
    WAIT_TIMED_OUT = 1,
    WAIT_INTERRUPTED = 2,
    WAIT_REFUSED = 3,
};

enum futex_word {
    WORD_UNKNOWN = 0,
    WORD_NO_HIGHER = 1,
    WORD_HIGHER = 2,
};

enum span_step {
    SPAN_BEGINS = 0,
    SPAN_GETS_FALLBACK = 1,
    SPAN_GETS_NAME = 2,
    SPAN_ENDS = 3,
};

enum span_kind {
    SPAN_OF_REQUEST = 0,
    SPAN_OF_JOB = 1,
    SPAN_OF_TEST = 2,
    SPAN_OF_CALL = 3,
    SPAN_OF_BLOCK = 4,
};

enum allocator {
    BY_MALLOC = 268435456,
    BY_CALLOC = 268435457,
    BY_REALLOC = 268435458,
    BY_MEMALIGN = 268435459,
    BY_NEW = 268435460,
    BY_MMAP = 268435461,
    BY_PYMEM = 268435462,
    BY_PYOBJECT = 268435463,
    BY_RESERVATION = 268435464,
    BY_ATTRIBUTES = 268435465,
};

enum heap_step {
    HEAP_ALLOCATED = 0,
    HEAP_CORRECTED = 1,
    HEAP_FREED = 2,
};

enum module_role {
    ROLE_LIBRARY = 0,
    ROLE_INTERPRETER = 1,
    ROLE_AGENT = 2,
};

enum pause_scope {
    PAUSE_RECORDING = 0,
    PAUSE_PROCESS = 1,
    PAUSE_THREAD = 2,
};

enum notice_kind {
    NOTICE_NO_TIMER = 1,
    NOTICE_SECCOMP = 2,
    NOTICE_TOO_MANY_TASKS = 3,
    NOTICE_NO_MONITORING = 4,
    NOTICE_NO_STOPS = 5,
    NOTICE_NO_READING = 6,
    NOTICE_SAMPLES_LOST = 7,
    NOTICE_NO_COUNTER = 8,
    NOTICE_TOO_DEEP = 9,
    NOTICE_THROTTLED = 10,
    NOTICE_SANITIZED_LOCKS = 11,
    NOTICE_OWN_MALLOC = 12,
    NOTICE_FREE_LISTS = 13,
    NOTICE_NO_RESIDENCE = 14,
    NOTICE_OLD_WAITS = 15,
    NOTICE_STOPS_REFUSED = 16,
    NOTICE_NO_SAMPLED_WAITS = 17,
    NOTICE_GO_LOCKS = 18,
    NOTICE_WIDE_ADDRESSES = 24,
    NOTICE_COUNTER_TAKEN = 25,
    NOTICE_SKID = 26,
};

enum patch_outcome {
    PATCHING_DONE = 0,
    PATCHING_NOT_ASKED = 1,
    PATCHING_PASSED_BY = 2,
    PATCHING_REFUSED = 3,
    PATCHING_NO_PLAN = 4,
    PATCHING_DENIED = 5,
    PATCHING_SHADOW_STACK = 6,
    PATCHING_NO_SITES = 7,
    PATCHING_CALLS_LOST = 8,
};

enum graph_array {
    GRAPH_NODES = 0,
    GRAPH_EDGES = 1,
    GRAPH_STEPS = 2,
    GRAPH_NAMES = 3,
};

enum graph_outcome {
    GRAPH_WHOLE = 0,
    GRAPH_OUT_OF_TIME = 1,
    GRAPH_OUT_OF_ROOM = 2,
};

enum step_kind {
    STEP_OBJECT = 0,
    STEP_SCOPE = 1,
    STEP_NAMESPACE = 2,
    STEP_PART = 3,
    STEP_NATIVE = 4,
    STEP_DEEP = 5,
    STEP_OWNER = 6,
    STEP_REST = 7,
};

enum record_type {
    RECORD_NODE = 1,
    RECORD_SAMPLE = 2,
    RECORD_OUTSIDE_SAMPLE = 3,
    RECORD_OFF_CPU = 4,
    RECORD_LOOP_TURN = 5,
    RECORD_THREAD_CLOCK = 6,
    RECORD_RUNNABLE = 7,
    RECORD_PACE = 8,
    RECORD_TICKS = 9,
    RECORD_TABLE_BYTES = 10,
    RECORD_WAIT = 11,
    RECORD_WAIT_OBJECT = 12,
    RECORD_WAIT_END = 13,
    RECORD_RELEASE = 14,
    RECORD_OWNER = 15,
    RECORD_CONTEXT = 16,
    RECORD_SPAN_EVENT = 17,
    RECORD_TASK_START = 18,
    RECORD_AWAIT = 19,
    RECORD_SEEN_AWAIT = 20,
    RECORD_RESIDENT_GROWTH = 21,
    RECORD_HEAP_CHANGE = 22,
    RECORD_HEAP_BLOCK = 23,
    RECORD_COUNTER_TIMES = 24,
};

enum block_type {
    BLOCK_CALL_TOTALS = 1,
    BLOCK_HEAP_TOTALS = 2,
};

enum fact_type {
    FACT_PROCESS = 64,
    FACT_PROCESS_END = 65,
    FACT_KILLED = 66,
    FACT_TITLE = 67,
    FACT_ADDRESS_SPACE = 68,
    FACT_EXEC = 69,
    FACT_EXEC_FAILED = 70,
    FACT_THREAD = 71,
    FACT_THREAD_END = 72,
    FACT_KERNEL_THREAD_NAME = 73,
    FACT_PYTHON_THREAD_NAME = 74,
    FACT_INTERPRETER = 75,
    FACT_MODULE = 76,
    FACT_CODE = 77,
    FACT_BUILTIN = 78,
    FACT_OBJECT_TYPE = 79,
    FACT_GENERATED_METHOD = 80,
    FACT_NOTEBOOK_CELL = 81,
    FACT_GENERATED_TEXT = 82,
    FACT_GENERATED_LINES = 83,
    FACT_CENSUS = 84,
    FACT_MAPPED_PAGES = 85,
    FACT_NATIVE_RESOURCE = 86,
    FACT_PYTHON_RESOURCE = 87,
    FACT_NOTICE = 88,
    FACT_MARK = 89,
    FACT_PAUSE = 90,
    FACT_SPAN_TITLE = 91,
    FACT_LABEL = 92,
    FACT_GRAPH_PIECE = 93,
    FACT_HEAP_GRAPH = 94,
    FACT_COMPILED_FUNCTION = 95,
    FACT_PATCHING = 96,
};

struct settings {
    uint64_t capacity;
    uint64_t first_extent;
    uint32_t free_extent_slots;
    uint32_t known_code_slots;
    uint32_t presence_slots;
    uint32_t handover_slots;
    uint64_t deadline;
    uint64_t period;
    uint64_t sample_bytes;
    uint64_t call_event_configs[4];
    uint32_t call_event_types[4];
    uint32_t call_event_count;
    uint32_t methods;
    uint32_t may_use_perf;
    uint32_t may_see_kernel;
    uint32_t may_copy_memory;
    uint32_t may_use_counter;
    uint32_t nonce;
    uint32_t most_paths;
    uint32_t is_endless;
    uint32_t is_frugal;
    uint64_t steps_down;
    uint64_t owner;
    uint8_t password[16];
    uint8_t countersign[16];
    uint8_t patterns[1440];
    uint8_t span_patterns[320];
};
_Static_assert(sizeof(struct settings) == 1952, "as in Python");

struct spool_header {
    char magic[8];
    _Atomic uint64_t used;
    _Atomic uint64_t lost_records;
    _Atomic uint32_t last_id;
    _Atomic uint32_t last_span;
    _Atomic uint32_t closed;
    _Atomic uint32_t is_full;
    _Atomic uint32_t lacked_memory;
    _Atomic uint32_t started_samplers;
    _Atomic uint32_t awaits_resume;
    _Atomic uint32_t stack_edition;
    _Atomic uint32_t last_passing_id;
    _Atomic uint32_t label_count;
    _Atomic uint32_t title_count;
    _Atomic uint64_t receives_guests;
    struct settings settings;
};
_Static_assert(sizeof(struct spool_header) == 2032, "as in Python");

struct free_extents {
    _Atomic uint64_t taken;
    _Atomic uint64_t offered;
};
_Static_assert(sizeof(struct free_extents) == 16, "as in Python");

struct presence {
    uint32_t tid;
    uint32_t context;
    uint64_t base;
    uint64_t root_frame;
    uint32_t waiting_tid;
    uint32_t padding;
};
_Static_assert(sizeof(struct presence) == 32, "as in Python");

struct handover {
    uint32_t check;
    uint8_t job_count;
    uint8_t span_kind;
    uint8_t depth;
    uint32_t task;
    uint32_t span;
    uint32_t span_name;
    uint32_t labels;
    uint64_t stack;
};
_Static_assert(sizeof(struct handover) == 32, "as in Python");

struct extent_header {
    char magic[8];
    uint32_t size;
    _Atomic uint32_t record_count;
    _Atomic uint32_t data_start;
    uint32_t process;
    uint32_t block_type;
    uint32_t padding;
    _Atomic int64_t begun_at;
    _Atomic int64_t sealed_at;
    uint64_t more_padding[2];
};
_Static_assert(sizeof(struct extent_header) == 64, "as in Python");

struct loading_order {
    uint64_t routine;
    uint64_t errno_location;
    uint64_t pthread_create;
    uint64_t pthread_detach;
    uint64_t dlopen;
    uint64_t dlsym;
    uint64_t dlerror;
    uint64_t token[2];
    uint8_t address[48];
    char library[64];
    char entry[32];
    uint32_t path_length;
    char path[44];
};
_Static_assert(sizeof(struct loading_order) == 264, "as in Python");

struct terms {
    uint32_t pid;
    char root[60];
    char hooks[4032];
};
_Static_assert(sizeof(struct terms) == 4096, "as in Python");

struct plan_request {
    uint8_t password[16];
    uint32_t is_program;
    uint32_t is_interpreter;
};
_Static_assert(sizeof(struct plan_request) == 24, "as in Python");

struct plan_header {
    uint32_t outcome;
    uint32_t patch_count;
    uint32_t fixup_count;
    uint32_t note_bytes;
    uint32_t code_bytes;
    uint32_t unsafe_count;
};
_Static_assert(sizeof(struct plan_header) == 24, "as in Python");

struct function_patch {
    uint64_t function;
    uint64_t entry;
    uint64_t jump;
    uint32_t stub;
    uint32_t checked_bytes;
    uint8_t expected[16];
};
_Static_assert(sizeof(struct function_patch) == 48, "as in Python");

struct fact_record {
    uint8_t type;
    int64_t timestamp;
    uint32_t data_offset;
    uint32_t data_size;
    uint64_t padding;
};
_Static_assert(sizeof(struct fact_record) == 32, "as in Python");

struct graph_node {
    int64_t bytes;
    uint64_t stack;
    uint32_t parent;
    uint32_t step;
    uint32_t count;
    int32_t unexplained;
};
_Static_assert(sizeof(struct graph_node) == 32, "as in Python");

struct graph_edge {
    uint32_t holder;
    uint32_t held;
    uint32_t label;
};
_Static_assert(sizeof(struct graph_edge) == 12, "as in Python");

struct graph_step {
    uint32_t previous;
    uint32_t label;
    uint32_t name;
    uint32_t kind;
};
_Static_assert(sizeof(struct graph_step) == 16, "as in Python");

struct node_record {
    uint8_t type;
    uint32_t offset_in_function;
    uint64_t stack;
    uint64_t parent;
    uint64_t frame;
};
_Static_assert(sizeof(struct node_record) == 32, "as in Python");

struct sample_record {
    uint8_t type;
    uint8_t flags;
    int16_t cpu;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t weight;
};
_Static_assert(sizeof(struct sample_record) == 32, "as in Python");

struct outside_sample_record {
    uint8_t type;
    uint8_t event;
    int16_t cpu;
    uint32_t tid;
    int64_t timestamp;
    uint64_t stack;
    int64_t periods;
};
_Static_assert(sizeof(struct outside_sample_record) == 32, "as in Python");

struct off_cpu_record {
    uint8_t type;
    uint8_t state;
    uint8_t has_context;
    uint32_t who;
    int64_t timestamp;
    uint64_t stack;
    int64_t length;
};
_Static_assert(sizeof(struct off_cpu_record) == 32, "as in Python");

struct loop_turn_record {
    uint8_t type;
    uint32_t tid;
    int64_t timestamp;
    int64_t turn;
    uint64_t padding;
};
_Static_assert(sizeof(struct loop_turn_record) == 32, "as in Python");

struct thread_clock_record {
    uint8_t type;
    uint8_t role;
    uint32_t thread;
    int64_t timestamp;
    int64_t cpu_time;
    uint64_t padding;
};
_Static_assert(sizeof(struct thread_clock_record) == 32, "as in Python");

struct runnable_record {
    uint8_t type;
    uint32_t thread;
    int64_t timestamp;
    int64_t waited;
    uint64_t padding;
};
_Static_assert(sizeof(struct runnable_record) == 32, "as in Python");

struct pace_record {
    uint8_t type;
    int64_t timestamp;
    int64_t duration;
    uint64_t padding;
};
_Static_assert(sizeof(struct pace_record) == 32, "as in Python");

struct ticks_record {
    uint8_t type;
    int64_t timestamp;
    int64_t ticks;
    uint64_t padding;
};
_Static_assert(sizeof(struct ticks_record) == 32, "as in Python");

struct table_bytes_record {
    uint8_t type;
    uint32_t process;
    int64_t timestamp;
    int64_t bytes;
    uint64_t padding;
};
_Static_assert(sizeof(struct table_bytes_record) == 32, "as in Python");

struct wait_record {
    uint8_t type;
    uint8_t primitive;
    uint8_t is_sampled;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t channel;
};
_Static_assert(sizeof(struct wait_record) == 32, "as in Python");

struct wait_object_record {
    uint8_t type;
    uint8_t continues;
    uint16_t operation;
    uint32_t expected;
    int64_t resource;
    int64_t task;
    uint32_t word_before;
    uint32_t seen_after;
};
_Static_assert(sizeof(struct wait_object_record) == 32, "as in Python");

struct wait_end_record {
    uint8_t type;
    uint8_t outcome;
    uint8_t is_sampled;
    uint8_t word;
    uint32_t context;
    int64_t timestamp;
    int64_t began_at;
    int64_t task;
};
_Static_assert(sizeof(struct wait_end_record) == 32, "as in Python");

struct release_record {
    uint8_t type;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t channel;
};
_Static_assert(sizeof(struct release_record) == 32, "as in Python");

struct owner_record {
    uint8_t type;
    uint32_t tid;
    int64_t timestamp;
    int64_t channel;
    uint64_t padding;
};
_Static_assert(sizeof(struct owner_record) == 32, "as in Python");

struct context_record {
    uint8_t type;
    uint8_t span_kind;
    uint8_t has_single_span;
    uint32_t id;
    int64_t timestamp;
    uint32_t thread;
    uint32_t task;
    uint32_t span;
    uint32_t labels;
};
_Static_assert(sizeof(struct context_record) == 32, "as in Python");

struct span_event_record {
    uint8_t type;
    uint8_t step;
    uint8_t kind;
    uint32_t context;
    int64_t timestamp;
    uint32_t span;
    uint32_t name;
    uint32_t parent;
    uint32_t padding;
};
_Static_assert(sizeof(struct span_event_record) == 32, "as in Python");

struct task_start_record {
    uint8_t type;
    uint32_t context;
    int64_t timestamp;
    uint64_t padding[2];
};
_Static_assert(sizeof(struct task_start_record) == 32, "as in Python");

struct await_record {
    uint8_t type;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t task;
};
_Static_assert(sizeof(struct await_record) == 32, "as in Python");

struct seen_await_record {
    uint8_t type;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t length;
};
_Static_assert(sizeof(struct seen_await_record) == 32, "as in Python");

struct resident_growth_record {
    uint8_t type;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t bytes;
};
_Static_assert(sizeof(struct resident_growth_record) == 32, "as in Python");

struct heap_change_record {
    uint8_t type;
    uint8_t step;
    uint32_t context;
    int64_t timestamp;
    uint64_t stack;
    int64_t bytes;
};
_Static_assert(sizeof(struct heap_change_record) == 32, "as in Python");

struct heap_block_record {
    uint8_t type;
    int64_t timestamp;
    int64_t birth;
    uint32_t block_type;
    int32_t allocations;
};
_Static_assert(sizeof(struct heap_block_record) == 32, "as in Python");

struct counter_times_record {
    uint8_t type;
    uint8_t event;
    int16_t cpu;
    uint32_t core_kind;
    int64_t timestamp;
    int64_t wanted;
    int64_t missed;
};
_Static_assert(sizeof(struct counter_times_record) == 32, "as in Python");

struct call_totals {
    uint64_t stack;
    uint32_t context;
    uint32_t transitions;
    int64_t first;
    int64_t last;
    int64_t calls;
    int64_t resumes;
    int64_t elapsed;
    int64_t overhead;
    int64_t switched;
    int64_t off_cpu;
    int64_t events;
    int64_t suspended;
    int64_t ended_calls;
    int64_t latencies;
    uint64_t inverted_shortest[5];
    int64_t longest[5];
};
_Static_assert(sizeof(struct call_totals) == 192, "as in Python");

struct heap_totals {
    uint64_t stack;
    uint32_t context;
    uint32_t type;
    int64_t cohort;
    int64_t first;
    int64_t last;
    int64_t allocations;
    int64_t bytes;
    int64_t freed_allocations;
    int64_t freed_bytes;
    double lifetimes;
    int64_t longest_lifetime;
    int64_t peak;
    int64_t bytes_at_peak;
    int64_t untouched_at_peak;
    int64_t untouched_at_end;
};
_Static_assert(sizeof(struct heap_totals) == 120, "as in Python");
