/* Most lists can be closed through their count. The rest are emptied after each deallocation.
 *
 * Their place differs between patch releases and builds, and a store to a wrong one would corrupt
 * the program. So it is found, and the layout tested, by watching where dead objects go. */
#include "methods/heap/free_lists.h"

#include "agent/capture/process.h"
#include "agent/capture/python_api.h"

enum kind { FLOATS = 1, KEYS, LISTS, DICTS, SLICES, CONTEXTS, FRAMES, TUPLES, OTHERS };

struct free_list {
    enum kind kind;
    enum { CHAIN, ARRAY, SLOT } shape;
    int32_t items, count; /* offsets from the head of the floats */
    uint32_t link;        /* where an object of a chain points at the next */
};

static const struct description {
    uint8_t minor;
    bool is_free_threaded;
    uint32_t usual_place, type_free;
    struct free_list lists[40];
} DESCRIPTIONS[] = {
#include "walk/cpython/free_lists.inc"
};

enum {
    LONGEST_LIST = 2000,
    /* From 3.13, this is how the interpreter closes a list itself. Before, it must look full. */
    FINALIZED = -1,
    FULL = 1 << 20,
    FURTHEST_SHIFT = 16 << 10,
};

void *PyFloat_FromDouble(double value);
void *PyList_New(ptrdiff_t length);
void *PyTuple_New(ptrdiff_t length);
void PyObject_Free(void *block);
void PyMem_Free(void *block);
void PyObject_GC_UnTrack(void *object);
int _PyTrash_begin(void *state, void *object);
void _PyTrash_end(void *state);

bool free_lists_need_watching;
static const struct description *description;
static const struct free_list *list_of_kind[OTHERS + 1];
static uint32_t place;
static void *(*current_state)(void);
static bool is_closed;
/* What free_lists_watch needs at every allocation: the offsets of two counts, and a value. */
static struct {
    int32_t floats, keys, closed_floats;
} watched;

#define EACH_LIST(list) for (const struct free_list *list = description->lists; list->kind; list++)

static uintptr_t owner_of_lists(void *state)
{
    return description->is_free_threaded ? (uintptr_t)state
                                         : PYTHON_FIELD(uintptr_t, state, thread_interpreter);
}

static int64_t count_of(uintptr_t base, const struct free_list *list)
{
    if (list->shape == SLOT)
        return *(void **)(base + list->items) != NULL;
    return description->minor >= 14 ? *(int64_t *)(base + list->count)
                                    : *(int32_t *)(base + list->count);
}

static void set_count(uintptr_t base, const struct free_list *list, int32_t count)
{
    if (list->shape != SLOT && description->minor >= 14)
        *(int64_t *)(base + list->count) = count;
    else if (list->shape != SLOT)
        *(int32_t *)(base + list->count) = count;
}

/* The count that keeps objects off a list, or 0 if there is none. */
static int32_t closing_count(const struct free_list *list)
{
    if (list->shape == SLOT)
        return 0;
    if (description->minor >= 13)
        return FINALIZED;
    /* The others take a count above 0 for an object that is there. */
    return list->kind == FLOATS || list->kind == TUPLES || list->kind == FRAMES ? FULL : 0;
}

static void *newest_on(uintptr_t base, const struct free_list *list)
{
    void **items = (void **)(base + list->items);
    if (list->shape != ARRAY)
        return *items;
    return count_of(base, list) > 0 ? items[count_of(base, list) - 1] : NULL;
}

static void release(const struct free_list *list, void *block)
{
    if (list->kind == KEYS && description->minor >= 13)
        PY(PyMem_Free)(block);
    else if (list->kind == KEYS || list->kind == FLOATS) /* A float may have lost its type. */
        PY(PyObject_Free)(block);
    else
        (*(void (**)(void *))((uintptr_t)python_type_of(block) + description->type_free))(block);
}

static void empty(uintptr_t base, const struct free_list *list)
{
    for (void *block; (block = newest_on(base, list)); release(list, block)) {
        if (list->shape != ARRAY)
            *(void **)(base + list->items) =
                list->shape == CHAIN ? *(void **)((char *)block + list->link) : NULL;
        set_count(base, list, (int32_t)count_of(base, list) - 1);
    }
}

static void close_all(uintptr_t base)
{
    EACH_LIST (list) {
        empty(base, list);
        set_count(base, list, closing_count(list));
    }
}

__attribute__((noinline)) static void watch_own_lists(void)
{
    void *state = current_state();
    if (!state)
        return;
    /* A count that has 64 bits has all that it needs in the lower half. */
    uintptr_t base = owner_of_lists(state) + place;
    if (*(int32_t *)(base + watched.floats) != watched.closed_floats)
        close_all(base);
    /* A dict that grows gives up its keys with no deallocation. */
    else if (*(int32_t *)(base + watched.keys) > 0)
        empty(base, list_of_kind[KEYS]);
}

/* Asking for the thread's state takes as long as the allocation, and is seldom needed. */
void free_lists_watch(void)
{
    const struct interpreter *python = own_python;
    uintptr_t owner = python && !python->is_free_threaded ? python_only_interpreter(python) : 0;
    if (!owner || *(int32_t *)(owner + place + watched.floats) != watched.closed_floats ||
        *(int32_t *)(owner + place + watched.keys) > 0)
        watch_own_lists();
}

typedef void destructor(void *object);

static void destroy_and_empty(void *object, destructor *real, destructor *wrapper, enum kind kind)
{
    void *state = PY(PyThreadState_Get)();
    /* Containers defer deeply nested deallocations, but only in their type's own function. */
    bool may_defer = (kind == LISTS || kind == DICTS) &&
                     PYTHON_FIELD(destructor *, python_type_of(object), type_dealloc) == wrapper;
    if (may_defer) {
        PY(PyObject_GC_UnTrack)(object);
        if (PY(_PyTrash_begin)(state, object))
            return;
    }
    real(object);
    if (is_closed)
        empty(owner_of_lists(state) + place, list_of_kind[kind]);
    if (is_closed && kind == DICTS)
        empty(owner_of_lists(state) + place, list_of_kind[KEYS]);
    if (may_defer)
        PY(_PyTrash_end)(state);
}

#define WRAPPER(name, kind) \
    static destructor *real_##name; \
    static void name(void *object) \
    { \
        destroy_and_empty(object, real_##name, name, kind); \
    }
WRAPPER(destroy_list, LISTS)
WRAPPER(destroy_dict, DICTS)
WRAPPER(destroy_slice, SLICES)
WRAPPER(destroy_context, CONTEXTS)

static void set_wrapper(const char *type, enum kind kind, destructor *wrapper, destructor **real)
{
    if (!list_of_kind[kind] || closing_count(list_of_kind[kind]))
        return;
    destructor **slot = &PYTHON_FIELD(destructor *, python_symbol(type), type_dealloc);
    *real = *real ? *real : *slot;
    if (*slot == *real || *slot == wrapper)
        *slot = is_closed ? wrapper : *real;
}

/* Without a GIL, a new thread's lists are open for a while, and so are a new interpreter's. */
static bool is_list_of_dicts_closed(void)
{
    const struct interpreter *python = own_python;
    const struct free_list *dicts = list_of_kind[DICTS];
    uintptr_t owner = python && !python->is_free_threaded ? python_only_interpreter(python) : 0;
    return is_closed && owner &&
           (!closing_count(dicts) || count_of(owner + place, dicts) == closing_count(dicts));
}

static void set_closed(bool is_now_closed)
{
    is_closed = is_now_closed;
    python_allocates_every_dict = is_list_of_dicts_closed;
    free_lists_need_watching =
        is_closed && (description->minor < 14 || description->is_free_threaded);
    set_wrapper("PyList_Type", LISTS, destroy_list, &real_destroy_list);
    set_wrapper("PyDict_Type", DICTS, destroy_dict, &real_destroy_dict);
    set_wrapper("PySlice_Type", SLICES, destroy_slice, &real_destroy_slice);
    set_wrapper("PyContext_Type", CONTEXTS, destroy_context, &real_destroy_context);
}

static bool looks_like_lists(struct memory *memory, uintptr_t base)
{
    EACH_LIST (list) {
        if (!memory_view(memory, base + list->items, sizeof(void *)) ||
            !memory_view(memory, base + list->count, sizeof(int64_t)))
            return false;
        int64_t count = count_of(base, list);
        if (count < 0 || count > LONGEST_LIST || !count != !newest_on(base, list))
            return false;
    }
    return true;
}

/* Making the object took it off its list, if that had any, so there is room for it. */
static bool lands_on_list(uintptr_t base, enum kind kind, void *object)
{
    if (!object)
        return false;
    PY(Py_DecRef)(object);
    EACH_LIST (list) {
        if (list->kind == kind && newest_on(base, list) == object)
            return true;
    }
    return false;
}

static uint32_t find_place(uintptr_t owner)
{
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    void *number = PY(PyFloat_FromDouble)(0.5);
    PY(Py_DecRef)(number);
    uint32_t usual = description->usual_place;
    for (uint32_t at = usual > FURTHEST_SHIFT ? usual - FURTHEST_SHIFT : 0;
         number && at < usual + FURTHEST_SHIFT; at += sizeof(void *))
        if (memory_word(memory, owner + at) == (uintptr_t)number &&
            looks_like_lists(memory, owner + at))
            return lands_on_list(owner + at, LISTS, PY(PyList_New)(0)) &&
                           lands_on_list(owner + at, DICTS, PY(PyDict_New)()) &&
                           lands_on_list(owner + at, TUPLES, PY(PyTuple_New)(2))
                       ? at
                       : 0;
    return 0;
}

static void discover(void)
{
    for (size_t i = 0; i < COUNT_OF(DESCRIPTIONS); i++)
        if (DESCRIPTIONS[i].minor == own_python->minor &&
            DESCRIPTIONS[i].is_free_threaded == own_python->is_free_threaded)
            description = &DESCRIPTIONS[i];
    current_state = python_symbol(own_python->minor >= 13 ? "PyThreadState_GetUnchecked"
                                                          : "_PyThreadState_UncheckedGet");
    /* A debug build asserts that the counts are true. */
    bool is_debug_build = python_symbol("_Py_NegativeRefcount");
    if (!description || !current_state || is_debug_build ||
        (own_python->minor < 13 && !PY(_PyTrash_begin)))
        return;
    EACH_LIST (list) {
        list_of_kind[list->kind] = list;
    }
    watched.floats = list_of_kind[FLOATS]->count;
    watched.keys = list_of_kind[KEYS]->count;
    watched.closed_floats = closing_count(list_of_kind[FLOATS]);
    place = find_place(owner_of_lists(current_state()));
}

void free_lists_close(void)
{
    if (!place)
        discover();
    if (!place) {
        process_notice(NOTICE_FREE_LISTS);
        return;
    }
    close_all(owner_of_lists(current_state()) + place);
    set_closed(true);
}

void free_lists_reopen(void)
{
    if (!is_closed || !current_state())
        return;
    set_closed(false);
    uintptr_t base = owner_of_lists(current_state()) + place;
    EACH_LIST (list) {
        if (closing_count(list) && count_of(base, list) == closing_count(list) &&
            !python_finalizer(own_python))
            set_count(base, list, 0);
    }
}
