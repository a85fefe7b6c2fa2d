#include "walk/cpython/objects.h"

enum { WORD = sizeof(uintptr_t), LONGEST_TEXT = 1 << 16, LONGEST_BYTES = 1 << 22 };
enum { MOST_ITEMS = 1 << 13 };

static uintptr_t type_of(struct python_reader reader, uintptr_t object)
{
    return python_word(reader, object, reader.python->at.object_type);
}

static uintptr_t flags_of(struct python_reader reader, uintptr_t object)
{
    return python_word(reader, type_of(reader, object), reader.python->at.type_flags);
}

static struct field view(struct python_reader reader, uintptr_t address, size_t size)
{
    const void *bytes = memory_view(reader.memory, address, size ? size : 1);
    return (struct field){bytes, bytes ? size : 0};
}

struct text python_text(struct python_reader reader, uintptr_t object)
{
    const struct offsets *at = &reader.python->at;
    if (!(flags_of(reader, object) & TYPE_IS_TEXT))
        return (struct text){0};
    uint32_t state = memory_u32(reader.memory, object + at->text_state);
    uint8_t width = state >> at->text_width_bit & 7;
    size_t length = python_word(reader, object, at->object_length);
    if (width != 1 && width != 2 && width != 4)
        return (struct text){0};
    uintptr_t data = object + at->text_wide_data;
    if (!(state >> at->text_compact_bit & 1))
        data = memory_word(reader.memory, data);
    else if (state >> at->text_ascii_bit & 1)
        data = object + at->text_ascii_data;
    length = length < LONGEST_TEXT ? length : LONGEST_TEXT;
    return (struct text){.characters = view(reader, data, length * width), .width = width};
}

bool text_equals(struct text text, const char *ascii)
{
    return text.width == 1 && text.characters.size == strlen(ascii) &&
           memcmp(text.characters.bytes, ascii, text.characters.size) == 0;
}

bool text_ends_with(struct text text, const char *ascii)
{
    size_t length = strlen(ascii);
    if (!text.characters.bytes || text.characters.size < length * text.width)
        return false;
    const char *end = (const char *)text.characters.bytes + text.characters.size;
    for (size_t i = 0; i < length; i++)
        if (end[(ptrdiff_t)(i - length) * text.width] != ascii[i])
            return false;
    return true;
}

uint32_t text_character_at(struct text text, size_t index)
{
    uint32_t character = 0;
    memcpy(&character, (const char *)text.characters.bytes + index * text.width, text.width);
    return character;
}

bool text_contains(struct text text, const char *ascii)
{
    size_t length = strlen(ascii);
    if (!text.characters.bytes)
        return false;
    if (text.width == 1)
        return memmem(text.characters.bytes, text.characters.size, ascii, length);
    for (size_t start = 0; (start + length) * text.width <= text.characters.size; start++) {
        size_t same = 0;
        while (same < length && text_character_at(text, start + same) == (uint8_t)ascii[same])
            same++;
        if (same == length)
            return true;
    }
    return false;
}

bool python_type_is_named(struct python_reader reader, uintptr_t object, const char *ending)
{
    char name[80];
    uintptr_t address = python_word(reader, type_of(reader, object), reader.python->at.type_name);
    size_t length = address ? memory_string(reader.memory, address, name, sizeof name) : 0;
    return length >= strlen(ending) && strcmp(name + length - strlen(ending), ending) == 0;
}

bool python_is_built_in(struct python_reader reader, uintptr_t object, const char *ending)
{
    return flags_of(reader, object) & TYPE_IS_IMMUTABLE &&
           python_type_is_named(reader, object, ending);
}

bool python_is_type(struct python_reader reader, uintptr_t object)
{
    return flags_of(reader, object) & TYPE_IS_TYPE;
}

uint32_t python_small_number(struct python_reader reader, uintptr_t object)
{
    return flags_of(reader, object) & TYPE_IS_NUMBER
               ? memory_u32(reader.memory, object + reader.python->at.number_digits)
               : 0;
}

struct sequence python_sequence(struct python_reader reader, uintptr_t object)
{
    const struct offsets *at = &reader.python->at;
    uintptr_t flags = flags_of(reader, object);
    if (!(flags & (TYPE_IS_LIST | TYPE_IS_TUPLE)))
        return (struct sequence){0};
    return (struct sequence){.items = flags & TYPE_IS_LIST
                                          ? python_word(reader, object, at->list_items)
                                          : object + at->tuple_items,
                             .count = python_word(reader, object, at->object_length)};
}

struct field python_bytes(struct python_reader reader, uintptr_t object)
{
    size_t size = python_word(reader, object, reader.python->at.object_length);
    if (!(flags_of(reader, object) & TYPE_IS_BYTES) || size > LONGEST_BYTES)
        return (struct field){0};
    return view(reader, object + reader.python->at.bytes_data, size);
}

struct items python_set_items(struct python_reader reader, uintptr_t set)
{
    enum { MASK = 2, TABLE = 3, LARGEST_TABLE = 1 << 22 };
    uintptr_t mask = python_body_word(reader, set, MASK);
    if (!python_type_is_named(reader, set, "set") || mask >= LARGEST_TABLE)
        return (struct items){0};
    return (struct items){
        .keys = python_body_word(reader, set, TABLE), .key_stride = 2 * WORD, .count = mask + 1};
}

/* `values` is 0 where the values lie beside their keys. */
static struct items items_of(struct python_reader reader, uintptr_t keys, uintptr_t values)
{
    const struct offsets *at = &reader.python->at;
    struct items items = {0};
    bool has_hashes = true;
    if (reader.python->minor == 10) { /* This version keeps the struct out of its headers. */
        enum { SIZE = 8, COUNT = 32, INDEX = 40 };
        size_t size = python_word(reader, keys, SIZE);
        items.keys = keys + INDEX + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
        items.count = python_word(reader, keys, COUNT);
    } else {
        uint8_t index_bits = memory_byte(reader.memory, keys + at->keys_index_size) % 32;
        items.keys = keys + at->keys_index + ((size_t)1 << index_bits);
        items.count = python_word(reader, keys, at->keys_count);
        has_hashes = memory_byte(reader.memory, keys + at->keys_kind) == 0;
    }
    items.count = items.count < MOST_ITEMS ? items.count : MOST_ITEMS;
    items.keys += has_hashes ? WORD : 0;
    items.key_stride = has_hashes ? 3 * WORD : 2 * WORD;
    items.values = values ? values + at->values_items : items.keys + WORD;
    items.value_stride = values ? WORD : items.key_stride;
    if (values && reader.python->minor >= 13) {
        uint8_t capacity = memory_byte(reader.memory, values);
        items.count = items.count < capacity ? items.count : capacity;
    }
    return items;
}

struct items python_dict_items(struct python_reader reader, uintptr_t dict)
{
    if (!(flags_of(reader, dict) & TYPE_IS_DICT))
        return (struct items){0};
    return items_of(reader, python_word(reader, dict, reader.python->at.dict_keys),
                    python_word(reader, dict, reader.python->at.dict_values));
}

/* Where an instance keeps its attributes until a dict is asked for, or 0. */
static uintptr_t values_without_dict(struct python_reader reader, uintptr_t object, uintptr_t dict)
{
    enum { VALID_FLAG = 3 };
    if (reader.python->minor == 11)
        return memory_word(reader.memory, object - 4 * WORD);
    if (reader.python->minor == 12)
        return dict & 1 ? dict + 1 : 0;
    uintptr_t values =
        object + python_word(reader, type_of(reader, object), reader.python->at.type_size);
    bool is_valid = flags_of(reader, object) & TYPE_HAS_INLINE_VALUES &&
                    memory_byte(reader.memory, values + VALID_FLAG);
    return is_valid ? values : 0;
}

static bool has_managed_dict(struct python_reader reader, uintptr_t object)
{
    return reader.python->minor > 10 && flags_of(reader, object) & TYPE_HAS_MANAGED_DICT;
}

uintptr_t python_attribute_dict(struct python_reader reader, uintptr_t object)
{
    const struct offsets *at = &reader.python->at;
    if (has_managed_dict(reader, object))
        return memory_word(reader.memory, object - at->managed_dict_before);
    intptr_t offset = (intptr_t)python_word(reader, type_of(reader, object), at->type_dict_offset);
    return offset > 0 ? python_word(reader, object, (uint32_t)offset) : 0;
}

uintptr_t python_attribute_values(struct python_reader reader, uintptr_t object)
{
    return has_managed_dict(reader, object)
               ? values_without_dict(reader, object, python_attribute_dict(reader, object))
               : 0;
}

struct items python_attributes(struct python_reader reader, uintptr_t object)
{
    uintptr_t values = python_attribute_values(reader, object);
    if (!values)
        return python_dict_items(reader, python_attribute_dict(reader, object));
    uintptr_t keys =
        python_word(reader, type_of(reader, object), reader.python->at.type_shared_keys);
    return items_of(reader, keys, values);
}

uintptr_t items_slot(struct python_reader reader, struct items items, const char *key)
{
    for (size_t i = 0; i < items.count; i++) {
        if (text_equals(python_text(reader, items_key(reader, items, i)), key))
            return items.values + i * items.value_stride;
    }
    return 0;
}

uintptr_t items_find_text(struct python_reader reader, struct items items, struct text key)
{
    for (size_t step = 0; key.characters.bytes && step < items.count; step++) {
        size_t index = step % 2 ? step / 2 : items.count - 1 - step / 2;
        struct text other = python_text(reader, items_key(reader, items, index));
        if (other.characters.bytes && other.width == key.width &&
            other.characters.size == key.characters.size &&
            memcmp(other.characters.bytes, key.characters.bytes, key.characters.size) == 0)
            return items_value(reader, items, index);
    }
    return 0;
}

struct text items_name_of(struct python_reader reader, struct items items, uintptr_t value)
{
    for (size_t i = 0; i < items.count; i++)
        if (items_value(reader, items, i) == value)
            return python_text(reader, items_key(reader, items, i));
    return (struct text){0};
}
