#include "methods/heap/graph_layouts.h"

#include "base/address_map.h"
#include "base/text.h"
#include "methods/heap/types.h"

enum { WORD = sizeof(uintptr_t), MOST_NATIVE_WORDS = 64 };

static struct address_map places;
static struct graph_list layouts;

static const struct {
    const char *name;
    enum family family;
} FAMILIES[] = {
    {"int", FAMILY_PLAIN},
    {"float", FAMILY_PLAIN},
    {"complex", FAMILY_PLAIN},
    {"str", FAMILY_PLAIN},
    {"bytes", FAMILY_PLAIN},
    {"tuple", FAMILY_TUPLE},
    {"list", FAMILY_LIST},
    {"dict", FAMILY_DICT},
    {"set", FAMILY_SET},
    {"frozenset", FAMILY_SET},
    {"collections.deque", FAMILY_DEQUE},
    {"bytearray", FAMILY_BYTEARRAY},
    {"numpy.ndarray", FAMILY_ARRAY},
    {"type", FAMILY_CLASS},
    {"function", FAMILY_FUNCTION},
    {"cell", FAMILY_CELL},
    {"generator", FAMILY_GENERATOR},
    {"coroutine", FAMILY_GENERATOR},
    {"async_generator", FAMILY_GENERATOR},
    {"frame", FAMILY_FRAME},
    {"functools._lru_list_elem", FAMILY_CACHE_LINK},
    {"weakref", FAMILY_WEAK},
    {"weakref.ReferenceType", FAMILY_WEAK},
    {"weakref.ProxyType", FAMILY_WEAK},
    {"weakref.CallableProxyType", FAMILY_WEAK},
};
/* Beside the built-in types, these have a __sizeof__ that only does sums. */
static const char *const MEASURABLE[] = {"numpy.ndarray", "array.array", "collections.deque",
                                         "collections.OrderedDict", "decimal.Decimal"};

static uintptr_t base_of(uintptr_t type)
{
    return PYTHON_FIELD(uintptr_t, type, type_base);
}

/* Empty for a class of the program's, which may take any name. */
static const char *built_in_name(uintptr_t type)
{
    uintptr_t flags = PYTHON_FIELD(uintptr_t, type, type_flags);
    return flags & TYPE_IS_IMMUTABLE ? PYTHON_FIELD(const char *, type, type_name) : "";
}

static enum family own_family(uintptr_t type)
{
    for (size_t i = 0; i < COUNT_OF(FAMILIES); i++)
        if (strcmp(built_in_name(type), FAMILIES[i].name) == 0)
            return FAMILIES[i].family;
    return FAMILY_OTHER;
}

static bool is_measurable(uintptr_t type)
{
    for (size_t i = 0; i < COUNT_OF(MEASURABLE); i++)
        if (strcmp(built_in_name(type), MEASURABLE[i]) == 0)
            return true;
    return false;
}

static method_function *own_measure(uintptr_t type)
{
    bool is_of_builtins = python_has_data_at((void *)type) && !strchr(built_in_name(type), '.');
    const struct method_entry *entry = is_of_builtins || is_measurable(type)
                                           ? PYTHON_FIELD(struct method_entry *, type, type_methods)
                                           : NULL;
    for (; entry && entry->name; entry++)
        if (strcmp(entry->name, "__sizeof__") == 0)
            return entry->function;
    return NULL;
}

const struct member *members_find(uintptr_t type, bool (*visit)(const struct member *, void *),
                                  void *argument)
{
    enum { T_OBJECT = 6, T_OBJECT_EX = 16 };
    for (; type; type = base_of(type)) {
        const struct member *member = PYTHON_FIELD(struct member *, type, type_members);
        for (; member && member->name; member++)
            if ((member->type == T_OBJECT || member->type == T_OBJECT_EX) &&
                visit(member, argument))
                return member;
    }
    return NULL;
}

static uint64_t words_before(size_t offset)
{
    return offset / WORD >= MOST_NATIVE_WORDS ? ~0ul : (1ul << offset / WORD) - 1;
}

static uint64_t word_bit(ptrdiff_t offset)
{
    return offset > 0 ? words_before((size_t)offset + WORD) & ~words_before((size_t)offset) : 0;
}

static bool note_member(const struct member *member, void *argument)
{
    struct layout *layout = argument;
    layout->has_members = true;
    layout->native_words &= ~word_bit(member->offset);
    return false;
}

static struct layout describe(uintptr_t type)
{
    struct known_type known;
    if (!types_describe(type, &known))
        return (struct layout){.family = NO_FAMILY};
    uintptr_t flags = PYTHON_FIELD(uintptr_t, type, type_flags);
    ptrdiff_t dict_offset = PYTHON_FIELD(ptrdiff_t, type, type_dict_offset);
    struct layout layout = {.family = FAMILY_OTHER,
                            .name = graph_name(PYTHON_FIELD(const char *, type, type_name), 0),
                            .prefix = known.prefix,
                            .is_collected = flags & TYPE_IS_COLLECTED,
                            .has_attributes = dict_offset || flags & TYPE_HAS_MANAGED_DICT};
    size_t understood = own_python->at.object_length;
    for (uintptr_t base = type; base_of(base); base = base_of(base)) {
        layout.measure = layout.measure ? layout.measure : own_measure(base);
        layout.is_ordered |= strcmp(built_in_name(base), "collections.OrderedDict") == 0;
        layout.has_plain_buffers |= is_measurable(base) || starts_with(built_in_name(base), "_io.");
        if (layout.family == FAMILY_OTHER && (layout.family = own_family(base)) != FAMILY_OTHER)
            understood = PYTHON_FIELD(size_t, base, type_size);
    }
    layout.native_words = words_before(PYTHON_FIELD(size_t, type, type_size)) &
                          ~words_before(understood) & ~word_bit(dict_offset);
    members_find(type, note_member, &layout);
    return layout;
}

struct layout layout_of(uintptr_t object)
{
    uintptr_t type = (uintptr_t)python_type_of((void *)object);
    size_t number = type ? (size_t)address_map_get(&places, type) : 0;
    if (number)
        return ((struct layout *)layouts.pages.start)[number - 1];
    struct layout layout = describe(type);
    struct layout *place = layout.family ? graph_list_add(&layouts, sizeof layout) : NULL;
    if (place) {
        *place = layout;
        address_map_put(&places, type, (void *)layouts.count);
    }
    return layout;
}

void layouts_forget(void)
{
    address_map_clear(&places);
    pages_release(&layouts.pages);
    layouts.count = 0;
}

int32_t reference_count(uintptr_t object)
{
    enum { SHARED_FLAG_BITS = 2, MOST_COUNTED = 1 << 28 };
    int64_t count = *(const uint32_t *)object;
    if (own_python->is_free_threaded)
        count = PYTHON_FIELD(uint32_t, object, object_local_count) +
                (PYTHON_FIELD(int64_t, object, object_shared_count) >> SHARED_FLAG_BITS);
    return count < MOST_COUNTED ? (int32_t)count : UNCOUNTED;
}
