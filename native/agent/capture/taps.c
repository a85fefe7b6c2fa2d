#include "agent/capture/taps.h"

#include "agent/capture/patches.h"

bool tap_pointer(struct tap *tap, void *pointer)
{
    tap_function *_Atomic *slot = pointer;
    /* A table may have been declared const. */
    if ((uintptr_t)pointer < SMALLEST_PAGE || !own_memory_is_writable(pointer))
        return false;
    tap_function *found = *slot;
    if (found && found != tap->replacement && (!tap->original || tap->original == found)) {
        tap->original = found;
        patch_pointer(pointer, tap->replacement);
    }
    return *slot == tap->replacement;
}

/* A method's descriptor has its type and two names first. Cython's functions begin as built-ins. */
enum { ENTRY_OF_FUNCTION = 0, ENTRY_OF_DESCRIPTOR = 3, FUNCTION_OF_WRAPPER = 4 };

static void *attribute_of(void *owner, const char *name)
{
    void *found = owner ? PY(PyObject_GetAttrString)(owner, name) : NULL;
    PY(PyErr_Clear)();
    PY(Py_DecRef)(found); /* Its owner keeps it. */
    return found;
}

/* A built-in's hash comes from its C function, and it may be in a set already. */
enum { MOST_TAPPED_FUNCTIONS = 64 };
static const struct tap *tapped_functions[MOST_TAPPED_FUNCTIONS];

static uintptr_t hash_of_pointer(tap_function *function)
{
    enum { ROTATION = 4, BITS = 8 * sizeof(uintptr_t) }; /* as in CPython */
    return (uintptr_t)function >> ROTATION | (uintptr_t)function << (BITS - ROTATION);
}

TAP(hash_builtin)
{
    uintptr_t hash = (uintptr_t)TAP_PASS_ON(hash_builtin);
    const struct method_entry *entry = ((void **)python_body_of(self))[ENTRY_OF_FUNCTION];
    for (const struct tap **each = tapped_functions; *each; each++)
        if ((void *)(*each)->replacement == (void *)entry->function)
            hash ^= hash_of_pointer((*each)->replacement) ^ hash_of_pointer((*each)->original);
    return (void *)hash;
}

static bool tap_entry(struct tap *tap, struct method_entry *entry)
{
    size_t index = 0;
    while (tapped_functions[index] && tapped_functions[index] != tap)
        index++;
    if (index + 1 == MOST_TAPPED_FUNCTIONS)
        return false;
    tapped_functions[index] = tap;
    tap_pointer(&hash_builtin, &PYTHON_FIELD(void *, PY(PyCFunction_Type), type_hash));
    tap_pointer(&hash_builtin, &PYTHON_FIELD(void *, PY(PyCMethod_Type), type_hash));
    return tap_pointer(tap, &entry->function);
}

bool tap_attribute(struct tap *tap, void *owner, const char *name)
{
    void *found = attribute_of(owner, name);
    if (!found)
        return false;
    struct own_memory own;
    struct python_reader reader = {own_python, own_memory_begin(&own)};
    bool is_descriptor = python_type_of(found) == PY(PyMethodDescr_Type);
    uintptr_t address = python_body_word(reader, (uintptr_t)found,
                                         is_descriptor ? ENTRY_OF_DESCRIPTOR : ENTRY_OF_FUNCTION);
    struct method_entry entry;
    char own_name[32];
    return memory_read(reader.memory, address, &entry, sizeof entry) &&
           memory_string(reader.memory, (uintptr_t)entry.name, own_name, sizeof own_name) &&
           strcmp(own_name, name) == 0 && tap_entry(tap, (struct method_entry *)address);
}

bool tap_getter(struct tap *tap, void *type, const char *name)
{
    enum { GETTER_OF_ENTRY = 1 };
    void *descriptor = attribute_of(type, name);
    if (!python_type_is_named(tap_reader(), (uintptr_t)descriptor, "getset_descriptor"))
        return false;
    void **entry = ((void **)python_body_of(descriptor))[ENTRY_OF_DESCRIPTOR];
    return tap_pointer(tap, entry + GETTER_OF_ENTRY);
}

bool tap_initialiser(struct tap *tap, void *type)
{
    void *wrapper = attribute_of(type, "__init__");
    return python_type_is_named(tap_reader(), (uintptr_t)wrapper, "wrapper_descriptor") &&
           tap_pointer(tap, &PYTHON_FIELD(void *, type, type_init)) &&
           tap_pointer(tap, (void **)python_body_of(wrapper) + FUNCTION_OF_WRAPPER);
}

static const void *fetch_nothing(struct memory *memory, uintptr_t address, size_t size)
{
    (void)memory, (void)address, (void)size;
    return NULL;
}

struct python_reader tap_reader(void)
{
    static struct memory trusted = {.fetch = fetch_nothing, .trusting = true, .is_own = true};
    return (struct python_reader){own_python, &trusted};
}

uintptr_t tap_frame(void)
{
    uintptr_t frame = python_current_frame(own_python, (uintptr_t)PY(PyThreadState_Get)());
    bool is_entry = frame && own_python->at.frame_owner &&
                    PYTHON_FIELD(uint8_t, frame, frame_owner) >= FIRST_ENTRY_OWNER;
    return is_entry ? python_caller(tap_reader(), frame) : frame;
}

enum code_role role_of_frame(uintptr_t frame)
{
    uintptr_t code = python_code_of(tap_reader(), frame);
    bool is_code = code && (uintptr_t)python_type_of((void *)code) == own_python->code_type;
    return is_code ? python_code(code, frame).role : CODE_OTHER;
}

void *python_module(const char *name)
{
    void *modules = PY(PySys_GetObject)("modules");
    void *module = modules ? PY(PyDict_GetItemString)(modules, name) : NULL;
    return module && python_type_of(module) == PY(PyModule_Type) ? module : NULL;
}

void *python_global(const char *module_name, const char *name)
{
    void *module = python_module(module_name);
    return module ? PY(PyDict_GetItemString)(PY(PyModule_GetDict)(module), name) : NULL;
}
