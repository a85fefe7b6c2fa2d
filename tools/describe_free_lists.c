/* Prints one entry of native/walk/cpython/free_lists.inc for the CPython whose headers it is built
 * with. native/methods/heap/free_lists.c explains the fields. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <stddef.h>

#define MINOR PY_MINOR_VERSION
#include <internal/pycore_context.h>
#include <internal/pycore_interp.h>
#if MINOR == 10
#include <frameobject.h>
#endif

#ifdef Py_GIL_DISABLED
#define AT(member) offsetof(_PyThreadStateImpl, freelists.member)
#elif MINOR >= 13
#define AT(member) offsetof(PyInterpreterState, object_state.freelists.member)
#else
#define AT(member) offsetof(PyInterpreterState, member)
#endif

#if MINOR >= 14
#define ANCHOR AT(floats.freelist)
#elif MINOR == 13
#define ANCHOR AT(floats.items)
#else
#define ANCHOR AT(float_state.free_list)
#endif

static void print_list(const char *kind, const char *shape, size_t items, size_t count, size_t link)
{
    printf("  {.kind = %s, .shape = %s, .items = %ld, .count = %ld, .link = %zu},\n", kind, shape,
           (long)(items - ANCHOR), count ? (long)(count - ANCHOR) : 0, link);
}

#define CHAIN(kind, items, count, link) print_list(#kind, "CHAIN", AT(items), AT(count), link)
#define ARRAY(kind, items, count) print_list(#kind, "ARRAY", AT(items), AT(count), 0)
#define SLOT(kind, item) print_list(#kind, "SLOT", AT(item), 0, 0)

#if MINOR >= 14
static void print_lists(void)
{
#define LIST(kind, name) CHAIN(kind, name.freelist, name.size, 0)
    LIST(FLOATS, floats);
    LIST(KEYS, dictkeys);
    LIST(LISTS, lists);
    LIST(DICTS, dicts);
    LIST(OTHERS, ints);
    LIST(OTHERS, slices);
    LIST(OTHERS, ranges);
    LIST(OTHERS, contexts);
    LIST(OTHERS, pycfunctionobject);
    LIST(OTHERS, pycmethodobject);
    LIST(OTHERS, pymethodobjects);
    LIST(OTHERS, list_iters);
    LIST(OTHERS, tuple_iters);
    LIST(OTHERS, range_iters);
#if MINOR >= 15
    LIST(OTHERS, complexes);
#endif
    for (int i = 0; i < PyTuple_MAXSAVESIZE; i++)
        LIST(TUPLES, tuples[i]);
}
#elif MINOR == 13
static void print_lists(void)
{
    CHAIN(FLOATS, floats.items, floats.numfree, offsetof(PyObject, ob_type));
    ARRAY(KEYS, dictkeys.items, dictkeys.numfree);
    ARRAY(LISTS, lists.items, lists.numfree);
    ARRAY(DICTS, dicts.items, dicts.numfree);
    SLOT(SLICES, slices.slice_cache);
    CHAIN(CONTEXTS, contexts.items, contexts.numfree, offsetof(PyContext, ctx_weakreflist));
    for (int i = 0; i < PyTuple_NFREELISTS; i++)
        CHAIN(TUPLES, tuples.items[i], tuples.numfree[i], offsetof(PyTupleObject, ob_item));
}
#else
static void print_lists(void)
{
    CHAIN(FLOATS, float_state.free_list, float_state.numfree, offsetof(PyObject, ob_type));
    ARRAY(KEYS, dict_state.keys_free_list, dict_state.keys_numfree);
    ARRAY(LISTS, list.free_list, list.numfree);
    ARRAY(DICTS, dict_state.free_list, dict_state.numfree);
    SLOT(SLICES, slice_cache);
    CHAIN(CONTEXTS, context.freelist, context.numfree, offsetof(PyContext, ctx_weakreflist));
#if MINOR == 10
    CHAIN(FRAMES, frame.free_list, frame.numfree, offsetof(PyFrameObject, f_back));
#endif
    /* In 3.10 the first holds the one empty tuple. */
    for (int i = MINOR == 10; i < PyTuple_MAXSAVESIZE; i++)
        CHAIN(TUPLES, tuple.free_list[i], tuple.numfree[i], offsetof(PyTupleObject, ob_item));
}
#endif

int main(void)
{
#ifdef Py_GIL_DISABLED
    const char *is_free_threaded = "true";
#else
    const char *is_free_threaded = "false";
#endif
    printf(
        "{.minor = %d, .is_free_threaded = %s, .usual_place = %zu, .type_free = %zu, .lists = {\n",
        MINOR, is_free_threaded, ANCHOR, offsetof(PyTypeObject, tp_free));
    print_lists();
    printf("}},\n");
}
