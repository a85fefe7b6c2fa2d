#include "methods/tasks/names.h"

#include "agent/capture/taps.h"

enum { MOST_WRAPPERS = 6 };
enum { FUNCTION_OF_METHOD = 0, FUNCTION_OF_PARTIAL = 0, ARGUMENTS_OF_PARTIAL = 1 };
enum { KEYWORDS_OF_PARTIAL = 2 };

uint32_t name_of_frame(uintptr_t frame)
{
    return python_code(python_code_of(tap_reader(), frame), frame).id;
}

static uintptr_t first_of(uintptr_t sequence)
{
    struct python_reader reader = tap_reader();
    return sequence ? sequence_item(reader, python_sequence(reader, sequence), 0) : 0;
}

static bool is_users(uintptr_t function)
{
    return python_glance_at_code(tap_reader(), PYTHON_FIELD(uintptr_t, function, function_code))
        .seems_the_users;
}

/* The Python function behind a callable, or 0. A library's stands only if it is handed no other. */
static uintptr_t function_behind(uintptr_t callable, uintptr_t arguments, int depth)
{
    struct python_reader reader = tap_reader();
    void *type = callable && depth < MOST_WRAPPERS ? python_type_of((void *)callable) : NULL;
    if (!type)
        return 0;
    if (type == PY(PyMethod_Type))
        return function_behind(python_body_word(reader, callable, FUNCTION_OF_METHOD), arguments,
                               depth + 1);
    if (python_is_built_in(reader, callable, "functools.partial")) {
        uintptr_t inner =
            function_behind(python_body_word(reader, callable, FUNCTION_OF_PARTIAL),
                            python_body_word(reader, callable, ARGUMENTS_OF_PARTIAL), depth + 1);
        struct items keywords =
            python_dict_items(reader, python_body_word(reader, callable, KEYWORDS_OF_PARTIAL));
        uintptr_t named = inner && is_users(inner) ? 0 : items_find(reader, keywords, "function");
        return named ? function_behind(named, 0, depth + 1) : inner;
    }
    if (first_of(callable)) /* A pool's chunk begins with its function. */
        return function_behind(first_of(callable), 0, depth + 1);
    uintptr_t function = 0;
    if (type == PY(PyFunction_Type)) {
        uintptr_t wrapped =
            function_behind(python_attribute(reader, callable, "__wrapped__"), 0, depth + 1);
        function = wrapped ? wrapped : callable;
        if (is_users(function))
            return function;
    }
    uintptr_t given = function_behind(first_of(arguments), 0, depth + 1);
    return given ? given : function;
}

static uint32_t name_of_function(uintptr_t function)
{
    return python_code(PYTHON_FIELD(uintptr_t, function, function_code), 0).id;
}

uint32_t name_if_users(uintptr_t callable, uintptr_t arguments)
{
    uintptr_t function = function_behind(callable, arguments, 0);
    return function && is_users(function) ? name_of_function(function) : 0;
}

uint32_t name_of_wrapped(uintptr_t frame)
{
    struct python_reader reader = tap_reader();
    uintptr_t function = own_python->minor > 10
                             ? untagged(python_word(reader, frame, own_python->at.frame_function))
                             : 0;
    return function ? name_if_users(python_attribute(reader, function, "__wrapped__"), 0) : 0;
}

static uint32_t name_of_builtin(const char *module, size_t module_length, const char *name)
{
    const struct field module_field = {module, module_length}, name_field = string_field(name);
    uint64_t digest = digest_add_field(digest_add_field(FACT_BUILTIN, module_field), name_field);
    return IDENTIFY(builtin, digest, .module = module_field, .name = name_field);
}

uint32_t name_of_class(uintptr_t type)
{
    struct python_reader reader = tap_reader();
    const char *whole = PYTHON_FIELD(const char *, type, type_name), *dot = strrchr(whole, '.');
    if (dot)
        return name_of_builtin(whole, (size_t)(dot - whole), dot + 1);
    struct text module = python_text(
        reader,
        items_find(reader, python_dict_items(reader, PYTHON_FIELD(uintptr_t, type, type_dict)),
                   "__module__"));
    return module.width == 1
               ? name_of_builtin(module.characters.bytes, module.characters.size, whole)
               : name_of_builtin("builtins", strlen("builtins"), whole);
}

uint32_t name_of_callable(uintptr_t callable, uintptr_t arguments)
{
    enum { ENTRY = 0, MODULE = 2 };
    struct python_reader reader = tap_reader();
    uintptr_t function = function_behind(callable, arguments, 0);
    if (function || !callable)
        return function ? name_of_function(function) : 0;
    void *type = python_type_of((void *)callable);
    struct text module = type == PY(PyCFunction_Type)
                             ? python_text(reader, python_body_word(reader, callable, MODULE))
                             : (struct text){0};
    if (module.width != 1)
        return name_of_class((uintptr_t)type);
    return name_of_builtin(
        module.characters.bytes, module.characters.size,
        ((struct method_entry *)python_body_word(reader, callable, ENTRY))->name);
}
