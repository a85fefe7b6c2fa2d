#include "agent/capture/python_api.h"

static void *(*make_posix_module)(void);
static void (*on_ready)(void);

static void *announce_and_make(void)
{
    on_ready();
    return make_posix_module();
}

/* Every interpreter imports posix before its first file. An audit hook would tell too, but the
 * program could notice that, and would pay for it at every audited call. */
void python_when_ready(void (*callback)(void))
{
    struct builtin_module {
        const char *name;
        void *(*make)(void);
    } **table = own_python ? python_symbol("PyImport_Inittab") : NULL;
    if (!table || on_ready)
        return;
    on_ready = callback;
    for (struct builtin_module *module = *table; module->name; module++)
        if (strcmp(module->name, "posix") == 0) {
            make_posix_module = module->make;
            module->make = announce_and_make;
        }
}

long python_listen(void *monitoring, int tool, const struct method_entry *entry)
{
    void *numbers = PY(PyObject_GetAttrString)(monitoring, "events");
    void *number = numbers ? PY(PyObject_GetAttrString)(numbers, entry->name) : NULL;
    void *callback = number ? PY(PyCFunction_NewEx)(entry, NULL, NULL) : NULL;
    if (!python_succeeded(numbers) || !callback)
        return 0;
    PY(Py_IncRef)(callback); /* It may be running when it is taken off. */
    /* The usual way in would count against the recursion limit. */
    ptrdiff_t slot = PYTHON_FIELD(ptrdiff_t, python_type_of(callback), type_vectorcall);
    *(method_function **)((char *)callback + slot) = entry->function;
    long event = PY(PyLong_AsLong)(number);
    void *result =
        PY(PyObject_CallMethod)(monitoring, "register_callback", "iNN", tool, number, callback);
    return python_succeeded(result) ? event : 0;
}
