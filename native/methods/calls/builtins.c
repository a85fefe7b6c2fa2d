#include "methods/calls/builtins.h"

#include "methods/calls/calls.h"

enum { ORIGINAL_BITS = 17, GENERATIONS = 3 };

/* What was in each wrapped slot. Objects with one type and one key have the same. The GIL guards
 * it. */
static struct original {
    uintptr_t key;
    void *type;
    vectorcall_function *function;
} originals[1 << ORIGINAL_BITS];
static size_t original_count;
static bool is_removed;
static uintptr_t oldest_end; /* of the collector's lists, when they were last searched */
static void (*when_done)(void);

typedef void *slot_function(void *, void *, void *);
static slot_function *call_with_tuple, *bind_method, *bind_class_method;

static struct original *original_of(void *type, uintptr_t key)
{
    size_t index = hash_index(key, ORIGINAL_BITS);
    while (originals[index].key && (originals[index].key != key || originals[index].type != type))
        index = (index + 1) % COUNT_OF(originals);
    return &originals[index];
}

HOT uintptr_t begin_call(void *callable, uintptr_t key)
{
    struct calls *calls = calls_begin_probe();
    if (!calls && !is_removed && process_is_done_recording())
        when_done();
    if (!calls)
        return 0;
    uintptr_t caller = python_current_frame(own_python, (uintptr_t)PY(PyThreadState_Get)());
    bool is_probed = enter_builtin(calls, callable, key, caller);
    calls_end_probe(calls);
    return is_probed ? builtin_token(caller) : 0;
}

HOT void end_call(uintptr_t token)
{
    struct calls *calls = token ? calls_begin_probe() : NULL;
    if (calls) {
        calls_leave(calls, token, false);
        calls_end_probe(calls);
    }
}

static void wrap(void *object);
static void wrap_all(void *module);
static vectorcall_function **slot_of(void *object);

/* _imp's two functions that run an extension module's code, which makes its functions. */
static uintptr_t module_makers[2];

static void *call_wrapped(void *callable, void *const *arguments, size_t count, void *names)
{
    uintptr_t key = builtin_key(callable);
    vectorcall_function *original = original_of(python_type_of(callable), key)->function;
    uintptr_t token = begin_call(callable, key);
    if (__builtin_expect(is_removed, 0) && *slot_of(callable) == call_wrapped)
        *slot_of(callable) = original;
    void *result = original(callable, arguments, count, names);
    if (__builtin_expect(is_removed, 0))
        return result;
    end_call(token);
    if (result && python_type_of(result) == PY(PyCFunction_Type))
        wrap(result);
    if (__builtin_expect(result && (key == module_makers[0] || key == module_makers[1]), 0))
        wrap_all(arguments[0]);
    return result;
}

static vectorcall_function **slot_of(void *object)
{
    return (void *)((char *)object +
                    PYTHON_FIELD(ptrdiff_t, python_type_of(object), type_vectorcall));
}

/* A function that takes its arguments as a tuple has an empty slot, and is called through its type.
 */
static void *call_through_type(void *callable, void *arguments, void *keywords)
{
    uintptr_t token = *slot_of(callable) ? 0 : begin_call(callable, builtin_key(callable));
    void *result = call_with_tuple(callable, arguments, keywords);
    end_call(token);
    return result;
}

static void wrap(void *object)
{
    uintptr_t key = builtin_key(object);
    if (!key || !PYTHON_FIELD(ptrdiff_t, python_type_of(object), type_vectorcall))
        return;
    vectorcall_function **slot = slot_of(object);
    struct original *original = original_of(python_type_of(object), key);
    if (!original->key && *slot && *slot != call_wrapped &&
        original_count < COUNT_OF(originals) / 2) {
        *original =
            (struct original){.key = key, .type = python_type_of(object), .function = *slot};
        original_count++;
    }
    if (original->key && original->function == *slot)
        *slot = call_wrapped;
}

static void *wrapped(void *object)
{
    if (object)
        wrap(object);
    return object;
}

static void *bind_and_wrap_method(void *descriptor, void *object, void *type)
{
    return wrapped(bind_method(descriptor, object, type));
}

static void *bind_and_wrap_class_method(void *descriptor, void *object, void *type)
{
    return wrapped(bind_class_method(descriptor, object, type));
}

/* The collector's lists hold every function but NumPy's ufuncs, which their module holds. */
static void wrap_all(void *module)
{
    struct link {
        uintptr_t next, previous;
    };
    struct generation {
        struct link head;
        int threshold, count;
    } *generations = (void *)((char *)PY(PyInterpreterState_Get)() + own_python->at.interpreter_gc +
                              own_python->at.gc_generations);
    uint64_t start = ticks();
    for (int age = 0;
         age < GENERATIONS - (generations[GENERATIONS - 1].head.previous == oldest_end); age++)
        for (struct link *head = &generations[age].head, *link = (void *)head->next; link != head;
             link = (void *)link->next)
            wrap(link + 1);
    oldest_end = generations[GENERATIONS - 1].head.previous;
    void *name, *value;
    if (module && python_type_of(module) == PY(PyModule_Type))
        for (ptrdiff_t position = 0;
             PY(PyDict_Next)(PY(PyModule_GetDict)(module), &position, &name, &value);)
            wrap(value);
    struct calls *calls = calls_begin_probe();
    if (calls) {
        calls_discount(calls, start);
        calls_end_probe(calls);
    }
}

static void replace(slot_function **slot, slot_function **original, slot_function *replacement)
{
    *original = *original ? *original : *slot;
    *slot = replacement;
}

void builtins_remove(void)
{
    if (!call_with_tuple)
        return;
    is_removed = true;
    PYTHON_FIELD(slot_function *, PY(PyCFunction_Type), type_call) = call_with_tuple;
    PYTHON_FIELD(slot_function *, PY(PyMethodDescr_Type), type_descriptor_get) = bind_method;
    PYTHON_FIELD(slot_function *, PY(PyClassMethodDescr_Type), type_descriptor_get) =
        bind_class_method;
}

void builtins_install(void (*remove_probes)(void))
{
    when_done = remove_probes;
    oldest_end = is_removed ? 0 : oldest_end;
    is_removed = false;
    replace(&PYTHON_FIELD(slot_function *, PY(PyCFunction_Type), type_call), &call_with_tuple,
            call_through_type);
    replace(&PYTHON_FIELD(slot_function *, PY(PyMethodDescr_Type), type_descriptor_get),
            &bind_method, bind_and_wrap_method);
    replace(&PYTHON_FIELD(slot_function *, PY(PyClassMethodDescr_Type), type_descriptor_get),
            &bind_class_method, bind_and_wrap_class_method);
    void *module = PY(PyDict_GetItemString)(PY(PySys_GetObject)("modules"), "_imp");
    const char *const names[] = {"exec_builtin", "exec_dynamic"};
    for (size_t i = 0; module && i < COUNT_OF(names); i++) {
        void *function = PY(PyDict_GetItemString)(PY(PyModule_GetDict)(module), names[i]);
        module_makers[i] = function ? builtin_key(function) : 0;
    }
    wrap_all(NULL);
}
