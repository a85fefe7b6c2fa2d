#include "methods/heap/graph_sizes.h"

#include "methods/heap/blocks.h"
#include "methods/heap/sites.h"

enum { WORD = sizeof(uintptr_t) };

static struct allocation find(uintptr_t address, bool may_be_object)
{
    struct block block;
    if (!may_be_pointer(address) || !blocks_peek(address, &block) ||
        (!may_be_object && site_at(block.site)->is_object))
        return (struct allocation){0};
    return (struct allocation){.stack = site_at(block.site)->stack, .bytes = (int64_t)block.size};
}

struct allocation allocation_at(uintptr_t address)
{
    return find(address, true);
}

struct allocation buffer_at(uintptr_t address)
{
    return find(address, false);
}

static int64_t claim(uintptr_t address, uint32_t node)
{
    struct allocation buffer = allocation_at(address);
    if (!buffer.bytes || !graph_visit(address))
        return 0;
    graph_add_bytes(node, buffer.stack, buffer.bytes);
    return buffer.bytes;
}

/* In 3.11 and 3.12, the byte before an array of attributes tells where its block starts. */
static int64_t claim_values(uintptr_t values, uint32_t node)
{
    bool has_prefix = values && (own_python->minor == 11 || own_python->minor == 12);
    return claim(has_prefix ? values - ((uint8_t *)values)[-1] : values, node);
}

static int64_t claim_deque(const uintptr_t *body, uint32_t node)
{
    enum { FIRST_BLOCK = 1, LAST_BLOCK = 2, NEXT_OF_BLOCK = 65 };
    int64_t bytes = claim(body[LAST_BLOCK], node);
    for (uintptr_t block = body[FIRST_BLOCK]; block != body[LAST_BLOCK] && graph_may_go_on();
         block = word_at(block + NEXT_OF_BLOCK * WORD))
        bytes += claim(block, node);
    return bytes;
}

/* The copy in UTF-8 that C code has asked for, and the characters of a subclass's instance. */
static int64_t claim_text(uintptr_t text, uint32_t node)
{
    const struct offsets *at = &own_python->at;
    uint32_t state = PYTHON_FIELD(uint32_t, text, text_state);
    bool is_compact = state >> at->text_compact_bit & 1, is_ascii = state >> at->text_ascii_bit & 1;
    if (is_compact && is_ascii)
        return 0;
    uintptr_t copy = word_at(text + at->text_ascii_data + WORD); /* It follows its length. */
    return claim(copy, node) + (is_compact ? 0 : claim(word_at(text + at->text_wide_data), node));
}

static int64_t claim_buffers(uintptr_t object, enum family family, uint32_t node)
{
    enum { TABLE_OF_SET = 3, BYTES_OF_BYTEARRAY = 2 };
    const uintptr_t *body = python_body_of((void *)object);
    const struct array_body *array = (const void *)body;
    switch (family) {
    case FAMILY_PLAIN:
        return python_has_flag((void *)object, TYPE_IS_TEXT) ? claim_text(object, node) : 0;
    case FAMILY_LIST: { /* Free-threaded builds keep the capacity before the items. */
        uintptr_t items = PYTHON_FIELD(uintptr_t, object, list_items);
        return claim(items && own_python->is_free_threaded ? items - WORD : items, node);
    }
    case FAMILY_DICT: { /* With values of its own, it shares its keys. */
        uintptr_t values = PYTHON_FIELD(uintptr_t, object, dict_values);
        return values ? claim_values(values, node)
                      : claim(PYTHON_FIELD(uintptr_t, object, dict_keys), node);
    }
    case FAMILY_SET: return claim(body[TABLE_OF_SET], node);
    case FAMILY_DEQUE: return claim_deque(body, node);
    case FAMILY_BYTEARRAY: /* From 3.15, its buffer is a bytes object that nothing else has. */
        return claim(body[BYTES_OF_BYTEARRAY] -
                         (own_python->minor >= 15 ? own_python->at.bytes_data : 0),
                     node);
    case FAMILY_ARRAY:
        return claim((uintptr_t)array->dimensions, node) +
               (array_owns_data(array) ? claim(array->data, node) : 0);
    default: return 0;
    }
}

/* Those that lie outside any dict. */
static int64_t count_attributes(uintptr_t object, bool is_recorded, uint32_t node)
{
    enum { USUAL_OVERHEAD = 2 * WORD };
    uintptr_t values = python_attribute_values(tap_reader(), object);
    if (!values || (own_python->minor >= 13 ? is_recorded : claim_values(values, node)))
        return 0;
    return USUAL_OVERHEAD + WORD * (int64_t)python_attributes(tap_reader(), object).count;
}

static int64_t fixed_size(uintptr_t object, enum family family)
{
    void *type = python_type_of((void *)object);
    int64_t items = family == FAMILY_TUPLE || python_has_flag((void *)object, TYPE_IS_BYTES)
                        ? PYTHON_FIELD(int64_t, object, object_length)
                        : 0;
    return PYTHON_FIELD(int64_t, type, type_size) +
           items * PYTHON_FIELD(int64_t, type, type_item_size);
}

static int64_t stated_size(uintptr_t object, const struct layout *layout)
{
    void *number = layout->measure ? layout->measure((void *)object, NULL, NULL, NULL) : NULL;
    int64_t size = number ? PY(PyLong_AsLong)(number) : fixed_size(object, layout->family);
    if (layout->measure)
        python_succeeded(number);
    return layout->prefix + size;
}

static int64_t claim_plain_buffers(uintptr_t object, const struct layout *layout, uint32_t node)
{
    enum { NEXT_OF_LINK = 2 };
    int64_t bytes = 0;
    for (uintptr_t link = layout->is_ordered ? first_marked_word(object, layout->native_words) : 0;
         link && graph_may_go_on(); link = word_at(link + NEXT_OF_LINK * WORD))
        bytes += claim(link, node);
    for (uint64_t words = layout->native_words; words; words &= words - 1) {
        uintptr_t word = first_marked_word(object, words);
        bytes += buffer_at(word).bytes ? claim(word, node) : 0;
    }
    return bytes;
}

void sizes_count(uintptr_t object, const struct layout *layout, struct allocation own,
                 uint32_t node)
{
    graph_add_bytes(node, own.stack, own.bytes);
    int64_t recorded = own.bytes + claim_buffers(object, layout->family, node);
    recorded += layout->has_plain_buffers ? claim_plain_buffers(object, layout, node) : 0;
    int64_t unrecorded = layout->has_attributes ? count_attributes(object, own.bytes, node) : 0;
    if (!own.bytes || settings.sample_bytes) {
        int64_t rest = stated_size(object, layout) - recorded;
        unrecorded += rest > 0 ? rest : 0;
    }
    if (unrecorded)
        graph_add_bytes(node, 0, unrecorded);
}
