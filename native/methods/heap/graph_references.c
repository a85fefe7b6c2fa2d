#include "methods/heap/graph_references.h"

#include "walk/cpython/awaits.h"

enum { WORD = sizeof(uintptr_t), MOST_UNNAMED = 32 };

int PyObject_GC_IsTracked(void *object);
typedef int traverser(void *object, int (*visit)(void *, void *), void *argument);

struct holder {
    uintptr_t object;
    const struct layout *layout;
    struct reference_search search;
    uintptr_t namespace, frame;
    struct items attributes;
    /* References come in the order of their names, so each search starts where the last ended. */
    size_t next, unnamed;
};

static struct sequence names_at(uintptr_t code, uint32_t offset)
{
    return python_sequence(tap_reader(), offset ? python_word(tap_reader(), code, offset) : 0);
}

/* The names of a frame's variables. 3.10 has them in three parts. */
struct local_names {
    struct sequence parts[3];
    size_t count;
};

static struct local_names local_names_of(uintptr_t code)
{
    const struct offsets *at = &own_python->at;
    struct local_names names = {.parts = {names_at(code, at->code_local_names),
                                          names_at(code, at->code_cell_names),
                                          names_at(code, at->code_free_names)}};
    for (size_t i = 0; i < COUNT_OF(names.parts); i++)
        names.count += names.parts[i].count;
    return names;
}

static uint32_t local_label(const struct local_names *names, size_t index)
{
    for (size_t i = 0; i < COUNT_OF(names->parts); index -= names->parts[i++].count)
        if (index < names->parts[i].count)
            return graph_name("<locals>.", sequence_item(tap_reader(), names->parts[i], index));
    return 0;
}

static uintptr_t code_of(uintptr_t frame)
{
    uintptr_t code = python_code_of(tap_reader(), frame);
    return code && (uintptr_t)python_type_of((void *)code) == own_python->code_type ? code : 0;
}

/* 0 for a generator that runs or has ended, whose frame may be stale. */
static uintptr_t frame_of(uintptr_t object, enum family family)
{
    if (family == FAMILY_FRAME)
        return own_python->minor == 10 ? object
                                       : PYTHON_FIELD(uintptr_t, object, frame_object_frame);
    return family == FAMILY_GENERATOR &&
                   generator_state_of(tap_reader(), object) != GENERATOR_BUSY_OR_DONE
               ? generator_frame_of(tap_reader(), object)
               : 0;
}

/* Names that code gives are interned, and keys that were copied in from data are not. */
static uint32_t attribute_label(uintptr_t key)
{
    enum { INTERNED_BITS = 3 };
    bool is_name = python_has_flag((void *)key, TYPE_IS_TEXT) &&
                   PYTHON_FIELD(uint8_t, key, text_state) & INTERNED_BITS;
    return is_name ? graph_name("", key) : 0;
}

static uint32_t label_among_attributes(struct holder *holder, uintptr_t value)
{
    struct items items = holder->attributes;
    for (size_t step = 0; step < items.count && holder->unnamed < MOST_UNNAMED; step++) {
        size_t index = (holder->next + step) % items.count;
        if (items_value(tap_reader(), items, index) == value) {
            holder->next = index + 1;
            return attribute_label(items_key(tap_reader(), items, index));
        }
    }
    holder->unnamed++;
    return 0;
}

static uint32_t label_among_locals(uintptr_t frame, uintptr_t value)
{
    struct local_names names = local_names_of(code_of(frame));
    for (uint32_t index = 0; index < names.count; index++)
        if (python_local(tap_reader(), frame, index) == value)
            return local_label(&names, index);
    return 0;
}

struct wanted {
    uintptr_t object, value;
};

static bool member_holds(const struct member *member, void *argument)
{
    const struct wanted *wanted = argument;
    return word_at(wanted->object + (size_t)member->offset) == wanted->value;
}

static uint32_t label_of(struct holder *holder, uintptr_t value)
{
    uintptr_t type = (uintptr_t)python_type_of((void *)holder->object);
    if (value == type)
        return graph_name("__class__", 0);
    if (holder->search.closure_code) { /* Free variables come last. */
        struct local_names names = local_names_of(holder->search.closure_code);
        struct sequence cells = python_sequence(tap_reader(), holder->object);
        for (size_t i = 0; i < cells.count; i++)
            if (sequence_item(tap_reader(), cells, i) == value)
                return local_label(&names, names.count - cells.count + i);
    }
    uint32_t label = holder->frame ? label_among_locals(holder->frame, value)
                                   : label_among_attributes(holder, value);
    struct wanted wanted = {.object = holder->object, .value = value};
    const struct member *member =
        !label && holder->layout->has_members ? members_find(type, member_holds, &wanted) : NULL;
    return member ? graph_name(member->name, 0) : label;
}

static struct held describe(struct holder *holder, uintptr_t value)
{
    uintptr_t object = holder->object;
    enum family family = holder->layout->family;
    if (value == holder->namespace)
        return (struct held){.object = value, .kind = STEP_NAMESPACE};
    if (family == FAMILY_FUNCTION && value == PYTHON_FIELD(uintptr_t, object, function_globals))
        return (struct held){
            .object = value, .label = graph_name("__globals__", 0), .kind = STEP_NAMESPACE};
    if ((family == FAMILY_FUNCTION && value == PYTHON_FIELD(uintptr_t, object, function_closure)) ||
        (family == FAMILY_GENERATOR && own_python->minor == 10 &&
         value == generator_frame_of(tap_reader(), object)))
        return (struct held){.object = value, .kind = STEP_PART};
    return (struct held){.object = value, .label = label_of(holder, value)};
}

static int visit_value(void *value, void *argument)
{
    struct holder *holder = argument;
    if (value && !python_has_data_at(value))
        holder->search.visit(describe(holder, (uintptr_t)value), holder->search.argument);
    return graph_is_cut();
}

static bool visit_member(const struct member *member, void *argument)
{
    const struct holder *holder = argument;
    return visit_value((void *)word_at(holder->object + (size_t)member->offset), argument);
}

/* A dict whose keys are all strings does not tell of them. 3.10 does not show whether they are. */
static void visit_text_keys(struct holder *holder)
{
    struct items items = python_dict_items(tap_reader(), holder->object);
    bool are_shared = PYTHON_FIELD(uintptr_t, holder->object, dict_values);
    if (are_shared || (own_python->minor > 10 && items.key_stride != 2 * WORD))
        return;
    void *key, *value;
    for (ptrdiff_t place = 0;
         !graph_is_cut() && PY(PyDict_Next)((void *)holder->object, &place, &key, &value);)
        if (python_has_flag(key, TYPE_IS_TEXT) && !python_has_data_at(key))
            holder->search.visit((struct held){.object = (uintptr_t)key}, holder->search.argument);
}

/* An array does not take part in garbage collection, and so tells of nothing. */
static void visit_array(struct holder *holder)
{
    const struct array_body *array = python_body_of((void *)holder->object);
    if (array->base)
        holder->search.visit((struct held){.object = array->base, .label = graph_name("base", 0)},
                             holder->search.argument);
    visit_value((void *)array->element_type, holder);
    const struct {
        uintptr_t scalar_type;
        char kind;
    } *element = python_body_of((void *)array->element_type);
    size_t count = array_owns_data(array) && element->kind == 'O';
    for (int i = 0; i < array->dimension_count; i++)
        count *= (size_t)array->dimensions[i];
    for (size_t i = 0; i < count && !graph_is_cut(); i++)
        visit_value((void *)word_at(array->data + i * WORD), holder);
}

/* Plain containers and immortal objects may go untracked. Any other that does is half made. */
static bool is_traversable(uintptr_t object, const struct layout *layout)
{
    return layout->is_collected &&
           (layout->family == FAMILY_TUPLE || layout->family == FAMILY_DICT ||
            reference_count(object) == UNCOUNTED || PY(PyObject_GC_IsTracked)((void *)object));
}

void references_visit(uintptr_t object, const struct layout *layout, struct reference_search search)
{
    struct holder holder = {.object = object,
                            .layout = layout,
                            .search = search,
                            .frame = frame_of(object, layout->family)};
    if (layout->has_attributes) {
        holder.namespace = python_attribute_dict(tap_reader(), object);
        if (python_attribute_values(tap_reader(), object))
            holder.attributes = python_attributes(tap_reader(), object);
    }
    if (search.is_namespace)
        holder.attributes = python_dict_items(tap_reader(), object);
    void *type = python_type_of((void *)object);
    if (is_traversable(object, layout))
        PYTHON_FIELD(traverser *, type, type_traverse)((void *)object, visit_value, &holder);
    else if (layout->has_members)
        members_find((uintptr_t)type, visit_member, &holder);
    if (layout->family == FAMILY_DICT)
        visit_text_keys(&holder);
    if (layout->family == FAMILY_ARRAY)
        visit_array(&holder);
}

void references_visit_locals(uintptr_t frame, struct reference_search search)
{
    struct local_names names = local_names_of(code_of(frame));
    for (uint32_t index = 0; index < names.count; index++) {
        /* A tag marks a reference that is borrowed from a caller, or is no object at all. */
        uintptr_t value = word_at(frame + own_python->at.frame_locals + index * WORD);
        if (value && value == untagged(value))
            search.visit((struct held){.object = value, .label = local_label(&names, index)},
                         search.argument);
    }
}

uint32_t references_name_of(uintptr_t object, const struct layout *layout)
{
    if (layout->family == FAMILY_CLASS)
        return graph_name("class ", PYTHON_FIELD(uintptr_t, object, type_qualified_name));
    uintptr_t frame = frame_of(object, layout->family), code = frame ? code_of(frame) : 0;
    const char *prefix = layout->family == FAMILY_FRAME ? "frame " : "generator ";
    if ((uintptr_t)python_type_of((void *)object) == own_python->coroutine_type)
        prefix = "coroutine ";
    if (layout->family == FAMILY_FUNCTION && PYTHON_FIELD(uintptr_t, object, function_closure)) {
        code = PYTHON_FIELD(uintptr_t, object, function_code);
        prefix = "function ";
    }
    return code ? graph_name(prefix, PYTHON_FIELD(uintptr_t, code, code_name)) : layout->name;
}
