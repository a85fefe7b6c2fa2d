/* Puts a function of the agent's in front of a C function that Python calls through a pointer.
 *
 * No Python object is replaced, so the program sees no change. All of this needs the GIL. */
#pragma once

#include "agent/capture/python_api.h"
#include "base/order.h"

/* Five pointers carry the arguments of every slot and calling convention. */
typedef void *tap_function(void *, void *, void *, void *, void *);

struct tap {
    tap_function *replacement, *original;
};

/* Declares `name`, a tap whose replacement has the body that follows. */
#define TAP(name) \
    static tap_function name##_replacement; \
    static struct tap name = {.replacement = name##_replacement}; \
    static void *name##_replacement(void *self, void *second, void *third, void *fourth, \
                                    void *fifth)
#define TAP_PASS_ON(name) ORIGINAL(name.original)(self, second, third, fourth, fifth)

/* A tap serves one original. Each returns whether it is in place, and takes a missing owner. */
bool tap_pointer(struct tap *tap, void *pointer);
/* A function of a module, or a method of a type. */
bool tap_attribute(struct tap *tap, void *owner, const char *name);
bool tap_getter(struct tap *tap, void *type, const char *name);
/* A type's initialiser, also where a subclass calls it by name. */
bool tap_initialiser(struct tap *tap, void *type);

/* For a tap with the fast calling convention: one of the positional arguments, or 0. */
static inline uintptr_t tap_argument(void *arguments, void *count, size_t index)
{
    /* Through a vectorcall pointer, the count's top bit is a flag. */
    return index < ((size_t)count & PTRDIFF_MAX) ? ((uintptr_t *)arguments)[index] : 0;
}

/* With the GIL, objects that are in use are whole, and are read without checks. */
struct python_reader tap_reader(void);
/* The frame that made the call, or 0. */
uintptr_t tap_frame(void);
enum code_role role_of_frame(uintptr_t frame);

/* These lend what they return, which may be NULL. */
void *python_module(const char *name);
void *python_global(const char *module, const char *name);
