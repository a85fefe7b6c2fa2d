/* What the search knows of the objects of each type. */
#pragma once

#include "methods/heap/graph.h"

/* A subclass has the family of its base. */
enum family {
    NO_FAMILY, /* The address is no type's. */
    FAMILY_OTHER,
    FAMILY_PLAIN, /* numbers and strings */
    FAMILY_TUPLE,
    FAMILY_LIST,
    FAMILY_DICT,
    FAMILY_SET,
    FAMILY_DEQUE,
    FAMILY_BYTEARRAY,
    FAMILY_ARRAY,
    FAMILY_CLASS,
    FAMILY_FUNCTION,
    FAMILY_CELL,
    FAMILY_GENERATOR,
    FAMILY_FRAME,
    FAMILY_CACHE_LINK,
    FAMILY_WEAK,
};

struct layout {
    enum family family;
    uint32_t name, prefix; /* the bytes before an object, in its block */
    bool is_collected, has_members, has_attributes;
    bool is_ordered; /* An OrderedDict, whose first native word starts a list of links. */
    /* Its native buffers hold only data, and their unused parts whatever was there before. */
    bool has_plain_buffers;
    /* A bit for each of an object's first words that may be a pointer of native code's. */
    uint64_t native_words;
    /* Its __sizeof__, if that is known to do nothing else. */
    method_function *measure;
};

struct layout layout_of(uintptr_t object);
void layouts_forget(void);

/* PyMemberDef */
struct member {
    const char *name;
    int type;
    ptrdiff_t offset;
    int flags;
    const char *doc;
};

/* Those that hold an object, in a type and its bases. It stops when `visit` returns true. */
const struct member *members_find(uintptr_t type, bool (*visit)(const struct member *, void *),
                                  void *argument);

static inline uintptr_t word_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

/* `marks` is some of a layout's native words. */
static inline uintptr_t first_marked_word(uintptr_t object, uint64_t marks)
{
    return word_at(object + sizeof object * (size_t)__builtin_ctzl(marks));
}

static inline bool may_be_pointer(uintptr_t word)
{
    return word >= SMALLEST_PAGE && word % sizeof word == 0 && !(word >> USER_ADDRESS_BITS);
}

/* UNCOUNTED for an object that is immortal, or whose references are not all counted. */
int32_t reference_count(uintptr_t object);

/* The start of NumPy's PyArrayObject, after the header. It is the same in versions 1 and 2. */
struct array_body {
    uintptr_t data;
    int dimension_count;
    const ptrdiff_t *dimensions, *strides;
    uintptr_t base, element_type;
    int flags;
};

static inline bool array_owns_data(const struct array_body *array)
{
    enum { NPY_ARRAY_OWNDATA = 4 };
    return array->flags & NPY_ARRAY_OWNDATA;
}
