#include "methods/locks/python_locks.h"

#include "agent/capture/patches.h"
#include "agent/capture/python_api.h"
#include "base/order.h"
#include "methods/locks/identity.h"
#include "methods/locks/python_semaphores.h"

enum { LONGEST_TABLE = 24, FRAMES_SEARCHED = 12, WAITER_LOCAL = 2 };

enum { METHOD_FLAGS_LIMIT = 0x400 }; /* CPython has no higher METH_ flag than half of this. */

enum { MOST_METHODS = 8 };
enum { MUTEX_IS_LOCKED = 1 }; /* in a PyMutex */

struct wrapped_methods {
    method_function *originals[MOST_METHODS];
    method_function *wrappers[MOST_METHODS];
};

static struct wrapped_methods acquire_methods, release_methods;

static THREAD_LOCAL struct acquisition {
    void *lock;
    bool has_waited;
    struct wait *spin; /* Its start is 0 unless it is open. */
} acquisition;

/* A lock starts with a pointer to its semaphore, or with a one-byte PyMutex. */
static struct channel channel_of(void *lock)
{
    uintptr_t *first = python_body_of(lock);
    return private_channel(*first > UINT16_MAX ? (void *)*first : first);
}

static void *acquire(method_function *original, void *lock, void *a, void *b, void *c)
{
    if (!channels_stay_open())
        return original(lock, a, b, c);
    struct acquisition outer = acquisition; /* Signal handlers run inside. */
    struct wait spin;
    spin.start = 0;
    acquisition = (struct acquisition){.lock = lock, .has_waited = false, .spin = &spin};
    void *result = original(lock, a, b, c);
    if (spin.start)
        wait_end(&spin, result && result != PY(_Py_FalseStruct) ? 0 : ETIMEDOUT);
    acquisition = outer;
    python_semaphore.is_awaited = false;
    if (result && result != PY(_Py_FalseStruct))
        channel_set_owner(channel_of(lock));
    return result;
}

/* Without a GIL, a waiter spins before it parks, and a release that finds none parked posts no
 * semaphore. On a busy machine, each turn of the spin can take milliseconds. */
static void *release(method_function *original, void *lock, void *a, void *b, void *c)
{
    if (!channels_stay_open() || !channel_has_waiters(channel_of(lock)))
        return original(lock, a, b, c);
    uint64_t released_at = now();
    void *result = original(lock, a, b, c);
    const _Atomic uint8_t *mutex = python_body_of(lock);
    /* An RLock may still be held. */
    if (result && !(*mutex & MUTEX_IS_LOCKED) && channel_last_released_at < released_at)
        channel_record_release(channel_of(lock), released_at, THIS_FRAME);
    return result;
}

#define WRAPPER(verb, index) \
    static void *verb##_##index(void *lock, void *a, void *b, void *c) \
    { \
        return verb(ORIGINAL(verb##_methods.originals[index]), lock, a, b, c); \
    }
/* clang-format off */
#define WRAPPERS(verb) \
    WRAPPER(verb, 0) WRAPPER(verb, 1) WRAPPER(verb, 2) WRAPPER(verb, 3) \
    WRAPPER(verb, 4) WRAPPER(verb, 5) WRAPPER(verb, 6) WRAPPER(verb, 7) \
    static struct wrapped_methods verb##_methods = {.wrappers = { \
        verb##_0, verb##_1, verb##_2, verb##_3, verb##_4, verb##_5, verb##_6, verb##_7}}
WRAPPERS(acquire);
WRAPPERS(release);
/* clang-format on */

/* Methods that shared a function still do, so they still compare equal. */
static void wrap(struct wrapped_methods *methods, struct method_entry *entry)
{
    for (size_t i = 0; i < MOST_METHODS; i++)
        if (!methods->originals[i] || methods->originals[i] == entry->function) {
            methods->originals[i] = entry->function;
            patch_pointer(&entry->function, methods->wrappers[i]);
            return;
        }
}

static bool is_method(const struct image *image, const struct method_entry *entry)
{
    return (uintptr_t)entry >= image->data_start && (uintptr_t)(entry + 1) <= image->end &&
           (uintptr_t)entry->name - image->start < image->data_start - image->start &&
           entry->flags < METHOD_FLAGS_LIMIT &&
           image_has_code_at(image, (uintptr_t)entry->function);
}

static bool is_named(struct memory *memory, const struct method_entry *entry, const char *name)
{
    const char *text = memory_view(memory, (uintptr_t)entry->name, strlen(name) + 1);
    return text && memcmp(text, name, strlen(name) + 1) == 0;
}

static void wrap_table(struct memory *memory, const struct image *image, struct method_entry *entry)
{
    for (int i = 0; i < LONGEST_TABLE && is_method(image, entry - 1); i++)
        entry--;
    for (; is_method(image, entry); entry++)
        if (is_named(memory, entry, "acquire") || is_named(memory, entry, "acquire_lock") ||
            is_named(memory, entry, "__enter__") || is_named(memory, entry, "_acquire_restore"))
            wrap(&acquire_methods, entry);
        else if (own_python->is_free_threaded &&
                 (is_named(memory, entry, "release") || is_named(memory, entry, "release_lock") ||
                  is_named(memory, entry, "__exit__") || is_named(memory, entry, "_release_save")))
            wrap(&release_methods, entry);
}

/* No symbol leads to the two method tables, but only they have this method. */
void python_locks_install(void)
{
    static _Atomic bool is_installed;
    if (is_installed || !own_python || atomic_exchange(&is_installed, true))
        return;
    const struct image *image = &own_python->image;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    const uintptr_t word = sizeof word, first = (image->data_start + word - 1) / word * word;
    for (uintptr_t at = first; at < image->end; at += word)
        if (is_method(image, (void *)at) && is_named(memory, (void *)at, "_at_fork_reinit"))
            wrap_table(memory, image, (void *)at);
}

static struct watched_type {
    _Atomic uintptr_t type;
    void (*destroy)(void *);
} watched_types[2];

static void destroy_first(void *lock)
{
    identity_forget((uintptr_t)lock);
    ORIGINAL(watched_types[0].destroy)(lock);
}

static void destroy_second(void *lock)
{
    identity_forget((uintptr_t)lock);
    ORIGINAL(watched_types[1].destroy)(lock);
}

static uint64_t identity_of(struct python_reader reader, uintptr_t lock)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t type = python_word(reader, lock, at->object_type), base;
    while (python_word(reader, base = python_word(reader, type, at->type_base), at->type_base))
        type = base;
    void (*const destroyers[])(void *) = {destroy_first, destroy_second};
    for (size_t i = 0; base && i < COUNT_OF(watched_types); i++) {
        uintptr_t watched = 0;
        if (atomic_compare_exchange_strong(&watched_types[i].type, &watched, type)) {
            void (*_Atomic * slot)(void *) = (void *)(type + at->type_dealloc);
            watched_types[i].destroy = *slot;
            patch_pointer(slot, destroyers[i]);
        }
        if (!watched || watched == type)
            break;
    }
    return identity_by_address(lock);
}

/* Condition.wait sleeps on a lock made for the purpose. What the program waits for is the outermost
 * object whose method led there: a Semaphore, an Event, a Queue. Returns that object. */
static uintptr_t describe_condition(struct lane *lane, struct wait *wait)
{
    struct python_reader reader = {own_python, lane->memory};
    const struct python_frame *frames = lane->python.frames;
    size_t outermost = 0;
    while (outermost + 1 < lane->python.count && role_is_of_lock(frames[outermost + 1].role))
        outermost++;
    uintptr_t object = python_local(reader, frames[outermost].address, 0);
    struct items condition = python_attributes(reader, python_local(reader, frames[0].address, 0));
    uintptr_t lock = items_find(reader, condition, "_lock");
    bool is_builtin = lock && !python_attributes(reader, lock).count;
    wait->kind = WAIT_PYTHON_CONDITION;
    wait->resource = mix(object + (is_builtin ? identity_of(reader, lock) : process_id()));
    wait->owner = 0;
    wait->continues |= python_semaphores_begin_wait(reader, object, wait->resource);
    return object;
}

/* From 3.13, Thread.join parks on a flag that has no owner. The Thread knows whom it stands for. */
static int joined_thread(void)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return 0;
    struct python_reader reader = {own_python, lane->memory};
    lane->python.capacity = FRAMES_SEARCHED;
    python_capture(lane, this_thread);
    bool was_walking = thread_set_walking(this_thread, true);
    int tid = 0;
    if (lane->python.count && lane->python.frames[0].role == CODE_SYNCHRONISES) {
        uintptr_t self = python_local(reader, lane->python.frames[0].address, 0);
        uintptr_t number = items_find(reader, python_attributes(reader, self), "_native_id");
        tid = (int)python_small_number(reader, number);
    }
    thread_set_walking(this_thread, was_walking);
    lane_return(lane);
    return tid == this_thread->tid ? 0 : tid;
}

void python_locks_describe(struct wait *wait)
{
    uintptr_t object = (uintptr_t)acquisition.lock;
    if (!object && !wait->owner && wait->kind == WAIT_INTERPRETER && own_python->minor >= 13)
        wait->owner = joined_thread();
    struct lane *lane =
        object && channel_of(acquisition.lock).key == wait->channel.key ? lane_borrow() : NULL;
    if (!lane)
        return;
    struct python_reader reader = {own_python, lane->memory};
    wait->continues = acquisition.has_waited;
    acquisition.has_waited = true;
    lane->python.capacity = FRAMES_SEARCHED;
    python_capture(lane, this_thread);
    bool was_walking = thread_set_walking(this_thread, true);
    const struct python_frame *top = lane->python.count ? lane->python.frames : NULL;
    if (top && top->role == CODE_WAITS &&
        python_local(reader, top->address, WAITER_LOCAL) == object) {
        object = describe_condition(lane, wait);
    } else {
        wait->kind = WAIT_PYTHON_LOCK;
        wait->resource = identity_of(reader, object);
        wait->owner = channel_owner(wait->channel);
    }
    describe_python(lane, wait->resource, object);
    thread_set_walking(this_thread, was_walking);
    lane_return(lane);
}

void python_locks_begin_spin(const struct frame_link *frame)
{
    struct wait *spin = acquisition.lock && !acquisition.has_waited ? acquisition.spin : NULL;
    if (!spin)
        return;
    *spin = (struct wait){.channel = channel_of(acquisition.lock), .kind = WAIT_PYTHON_LOCK};
    wait_announce(spin);
    python_locks_describe(spin);
    wait_begin(spin, frame);
}

void python_locks_end_spin(void)
{
    if (acquisition.lock && acquisition.spin->start) {
        wait_end(acquisition.spin, EINTR);
        acquisition.spin->start = 0;
    }
}
