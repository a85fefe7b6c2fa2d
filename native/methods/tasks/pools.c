#include "methods/tasks/pools.h"

#include "agent/capture/taps.h"
#include "methods/tasks/coroutines.h"
#include "methods/tasks/jobs.h"
#include "methods/tasks/strands.h"

enum { GETTER_REACH = 3 };

static bool is_on(void)
{
    return strands_are_followed() && thread_is_recorded();
}

static uintptr_t attribute(uintptr_t object, const char *name)
{
    return python_attribute(tap_reader(), object, name);
}

static uintptr_t item_of(uintptr_t sequence, size_t index)
{
    return sequence_item(tap_reader(), python_sequence(tap_reader(), sequence), index);
}

static uintptr_t first_local(uintptr_t frame)
{
    return python_local(tap_reader(), frame, 0);
}

static uint32_t number_in(uintptr_t object)
{
    return python_small_number(tap_reader(), object);
}

/* A thread executor puts an item in its queue, and a Pool the chunks of one numbered job. */
TAP(put)
{
    uintptr_t frame = is_on() ? tap_frame() : 0, item = tap_argument(second, third, 0);
    enum code_role role = role_of_frame(frame);
    if (role == CODE_SUBMITS_ITEM && item)
        jobs_hand_over_item(item, THIS_FRAME);
    uintptr_t number = role == CODE_SUBMITS_NUMBERED
                           ? attribute(python_local_named(tap_reader(), frame, "result"), "_job")
                           : 0;
    if (number)
        jobs_hand_over_numbered(attribute(first_local(frame), "_inqueue"), number_in(number),
                                THIS_FRAME);
    return TAP_PASS_ON(put);
}

static void take_numbered(uintptr_t worker_frame, uintptr_t job)
{
    enum { NUMBER = 0, FUNCTION = 2, ARGUMENTS = 3 }; /* in a Pool's tuple */
    uintptr_t queue = first_local(worker_frame);
    if (item_of(job, ARGUMENTS))
        jobs_take_numbered(queue, number_in(item_of(job, NUMBER)), item_of(job, FUNCTION),
                           item_of(job, ARGUMENTS), worker_frame);
    else if (attribute(job, "work_id"))
        jobs_take_numbered(queue, number_in(attribute(job, "work_id")), attribute(job, "fn"), 0,
                           worker_frame);
}

static void *get_with(const struct tap *tap, void *a, void *b, void *c, void *d, void *e)
{
    uintptr_t frame = strands_are_followed() ? tap_frame() : 0;
    enum code_role role = role_of_frame(frame);
    if (role == CODE_TAKES_ITEMS || role == CODE_TAKES_NUMBERED)
        jobs_end();
    void *result = ORIGINAL(tap->original)(a, b, c, d, e);
    uintptr_t item = (uintptr_t)result;
    if (!item || !is_on())
        return result;
    if (role == CODE_TAKES_NUMBERED)
        take_numbered(frame, item);
    else if (role == CODE_TAKES_ITEMS && attribute(item, "fn"))
        jobs_take_item(item, attribute(item, "fn"), 0);
    else if (role == CODE_TAKES_ITEMS) /* From 3.14, it has a tuple. */
        jobs_take_item(item, item_of(attribute(item, "task"), 0), 0);
    else
        jobs_drop_item(item);
    return result;
}

TAP(get)
{
    return get_with(&get, self, second, third, fourth, fifth);
}

TAP(get_at_once)
{
    return get_with(&get_at_once, self, second, third, fourth, fifth);
}

/* A process executor makes an item just before it counts it. */
TAP(make_item)
{
    uintptr_t frame = is_on() ? tap_frame() : 0;
    uintptr_t pool = role_of_frame(frame) == CODE_SUBMITS_NUMBERED ? first_local(frame) : 0;
    if (attribute(pool, "_queue_count"))
        jobs_hand_over_numbered(attribute(pool, "_call_queue"),
                                number_in(attribute(pool, "_queue_count")), THIS_FRAME);
    return TAP_PASS_ON(make_item);
}

/* The frame of a process pool's worker, if it is asking its queue for a job. */
static uintptr_t asking_worker(void)
{
    struct python_reader reader = tap_reader();
    uintptr_t frame = tap_frame(), callee = 0;
    for (int step = 0; frame && step < GETTER_REACH; step++) {
        if (role_of_frame(frame) == CODE_TAKES_NUMBERED)
            return callee && first_local(callee) == first_local(frame) ? frame : 0;
        callee = frame;
        frame = python_caller(reader, frame);
    }
    return 0;
}

/* A job's number is the first small int of its pickle: in a Pool's tuple, or after this key. */
static bool find_number(struct field pickle, uint32_t *number)
{
    enum { START_OF_TUPLE = 11, REACH = 200, MARK = '(', MEMOIZE = 0x94 };
    static const char KEY[] = "\7work_id";
    const uint8_t *start = pickle.bytes, *end = start + (pickle.size < REACH ? pickle.size : REACH);
    if (pickle.size <= START_OF_TUPLE + 1 + sizeof *number)
        return false;
    const uint8_t *at = start + START_OF_TUPLE;
    if (*at != MARK && (at = memmem(start, (size_t)(end - start), KEY, strlen(KEY))))
        at += strlen(KEY);
    if (!at || at + 2 + sizeof *number > end || (*at != MARK && *at != MEMOIZE))
        return false;
    size_t size = at[1] == 'K' ? 1 : at[1] == 'M' ? 2 : at[1] == 'J' ? 4 : 0;
    *number = 0;
    memcpy(number, at + 2, size);
    return size != 0;
}

/* Unpickling a job imports what it needs, which may cost more than running it. */
TAP(unpickle)
{
    uintptr_t worker = is_on() ? asking_worker() : 0;
    uint32_t number;
    if (worker &&
        find_number(python_bytes(tap_reader(), tap_argument(second, third, 0)), &number)) {
        jobs_end();
        jobs_take_numbered(first_local(worker), number, 0, 0, worker);
    }
    void *result = TAP_PASS_ON(unpickle);
    if (worker)
        jobs_end();
    if (worker && result && is_on())
        take_numbered(worker, (uintptr_t)result);
    return result;
}

#define QUEUE_LOCK_TAP(name) \
    TAP(name) \
    { \
        if (jobs_has_one() && own_python && asking_worker()) \
            jobs_end(); \
        return TAP_PASS_ON(name); \
    }

QUEUE_LOCK_TAP(acquire)
QUEUE_LOCK_TAP(enter)

/* anyio and trio have pools of their own, which run each job in a copy of its task's variables. */
TAP(copy_context)
{
    void *result = TAP_PASS_ON(copy_context);
    uintptr_t frame = result && is_on() ? tap_frame() : 0;
    /* asgiref has a method of this name for each direction. */
    uintptr_t loop = role_of_frame(frame) == CODE_AWAITS_JOB
                         ? python_local_named(tap_reader(), frame, "main_event_loop")
                         : 0;
    bool asks_loop = loop && !python_type_is_named(tap_reader(), loop, "NoneType");
    if (asks_loop || role_of_frame(frame) == CODE_LENDS_CONTEXT)
        jobs_hand_over_item((uintptr_t)result, THIS_FRAME);
    return result;
}

TAP(run_in_context)
{
    enum code_role role = is_on() ? role_of_frame(tap_frame()) : CODE_OTHER;
    bool is_job = role == CODE_RUNS_CONTEXT && !jobs_has_one();
    if (is_job)
        jobs_take_item((uintptr_t)self, tap_argument(second, third, 0), 0);
    void *result = TAP_PASS_ON(run_in_context);
    if (is_job)
        jobs_end();
    if (role == CODE_SPAWNS_TASK)
        coroutines_note_task((uintptr_t)result);
    return result;
}

static bool is_either(const char *name, const char *one, const char *other)
{
    return strcmp(name, one) == 0 || strcmp(name, other) == 0;
}

static void tap_process_queues(void)
{
    void *lock = python_global("_multiprocessing", "SemLock");
    if (tap_attribute(&acquire, lock, "acquire") && tap_attribute(&enter, lock, "__enter__"))
        tap_attribute(&unpickle, python_module("_pickle"), "loads");
}

void pools_import_module(const char *name)
{
    if (is_either(name, "concurrent.futures.thread", "multiprocessing.pool")) {
        void *queue = python_global("_queue", "SimpleQueue");
        if (tap_attribute(&get, queue, "get") && tap_attribute(&get_at_once, queue, "get_nowait"))
            tap_attribute(&put, queue, "put");
    }
    if (strcmp(name, "multiprocessing.pool") == 0)
        tap_process_queues();
    if (strcmp(name, "concurrent.futures.process") == 0 ||
        is_either(name, "joblib.externals.loky.process_executor", "loky.process_executor")) {
        void *item = python_global(name, "_WorkItem");
        if (python_has_flag(item, TYPE_IS_TYPE))
            tap_pointer(&make_item, &PYTHON_FIELD(void *, item, type_alloc));
        tap_process_queues();
    }
    if (strcmp(name, "asgiref.sync") == 0)
        tap_attribute(&copy_context, python_module("_contextvars"), "copy_context");
    if (is_either(name, "anyio._backends._asyncio", "trio._core._run") &&
        tap_attribute(&run_in_context, python_global("_contextvars", "Context"), "run"))
        tap_attribute(&copy_context, python_module("_contextvars"), "copy_context");
}
