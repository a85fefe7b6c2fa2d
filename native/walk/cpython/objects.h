/* Reads Python objects without calling the interpreter. Any address may be wild or stale. */
#pragma once

#include "spool/facts.h"
#include "spool/frame.h"
#include "walk/cpython/interpreter.h"

/* A type's flags. */
enum {
    TYPE_HAS_INLINE_VALUES = 1 << 2,
    TYPE_HAS_MANAGED_WEAK_LIST = 1 << 3,
    TYPE_HAS_MANAGED_DICT = 1 << 4,
    TYPE_IS_IMMUTABLE = 1 << 8,
    TYPE_IS_ON_HEAP = 1 << 9,
    TYPE_IS_READY = 1 << 12,
    TYPE_IS_COLLECTED = 1 << 14,
    TYPE_IS_NUMBER = 1 << 24,
    TYPE_IS_LIST = 1 << 25,
    TYPE_IS_TUPLE = 1 << 26,
    TYPE_IS_BYTES = 1 << 27,
    TYPE_IS_TEXT = 1 << 28,
    TYPE_IS_DICT = 1 << 29,
};
#define TYPE_IS_TYPE (1ul << 31)

struct python_reader {
    const struct interpreter *python;
    struct memory *memory;
};

static inline uintptr_t python_word(struct python_reader reader, uintptr_t base, uint32_t offset)
{
    return base ? memory_word(reader.memory, base + offset) : 0;
}

/* The words that follow an object's header, from 0. */
static inline uintptr_t python_body_word(struct python_reader reader, uintptr_t object,
                                         uint32_t index)
{
    return python_word(reader, object, reader.python->at.object_length + index * sizeof object);
}

/* The runtime points at its newest interpreter, and next at its main one. */
static inline uintptr_t python_main_interpreter(struct python_reader reader)
{
    return python_word(reader, reader.python->runtime,
                       reader.python->at.runtime_interpreters + sizeof(uintptr_t));
}

/* Only for the interpreter of the calling process. */
static inline void python_trust_static_data(struct python_reader reader)
{
    reader.memory->static_low = reader.python->image.data_start;
    reader.memory->static_high = reader.python->image.end;
}

/* From 3.14, references held by a frame carry a tag in their low bits. */
static inline uintptr_t untagged(uintptr_t reference)
{
    return reference & ~(uintptr_t)3;
}

struct text python_text(struct python_reader reader, uintptr_t object);
uint32_t text_character_at(struct text text, size_t index);
bool text_equals(struct text text, const char *ascii);
bool text_ends_with(struct text text, const char *ascii);
bool text_contains(struct text text, const char *ascii);
struct field python_bytes(struct python_reader reader, uintptr_t object);
bool python_is_type(struct python_reader reader, uintptr_t object);
/* Whether the name of the object's type ends so. */
bool python_type_is_named(struct python_reader reader, uintptr_t object, const char *ending);
/* The same, but never for a class of the program's, whose objects have another layout. */
bool python_is_built_in(struct python_reader reader, uintptr_t object, const char *ending);
/* The lowest digit of an int, or 0 for any other object. */
uint32_t python_small_number(struct python_reader reader, uintptr_t object);

/* A tuple's or a list's items. Any other object has none. */
struct sequence {
    uintptr_t items;
    size_t count;
};

struct sequence python_sequence(struct python_reader reader, uintptr_t object);

static inline uintptr_t sequence_item(struct python_reader reader, struct sequence sequence,
                                      size_t index)
{
    uintptr_t slot = sequence.items + index * sizeof slot;
    return index < sequence.count ? memory_word(reader.memory, slot) : 0;
}

/* The entries of a dict, or the attributes of an instance. */
struct items {
    uintptr_t keys, values;
    size_t key_stride, value_stride, count;
};

struct items python_dict_items(struct python_reader reader, uintptr_t dict);
struct items python_attributes(struct python_reader reader, uintptr_t object);
/* Where an instance keeps them until a dict is asked for, or 0; and if that is 0, its dict or 0. */
uintptr_t python_attribute_values(struct python_reader reader, uintptr_t object);
uintptr_t python_attribute_dict(struct python_reader reader, uintptr_t object);
/* These have only keys. A place that is not in use has 0, or a dummy. */
struct items python_set_items(struct python_reader reader, uintptr_t set);

static inline uintptr_t items_key(struct python_reader reader, struct items items, size_t index)
{
    return memory_word(reader.memory, items.keys + index * items.key_stride);
}

static inline uintptr_t items_value(struct python_reader reader, struct items items, size_t index)
{
    return memory_word(reader.memory, items.values + index * items.value_stride);
}

/* The value under an equal str, or 0. It looks among the oldest and the newest entries first. */
uintptr_t items_find_text(struct python_reader reader, struct items items, struct text key);

/* Where the value under a str key is kept, or 0. */
uintptr_t items_slot(struct python_reader reader, struct items items, const char *key);

static inline uintptr_t items_find(struct python_reader reader, struct items items, const char *key)
{
    return memory_word(reader.memory, items_slot(reader, items, key));
}

static inline uintptr_t python_attribute(struct python_reader reader, uintptr_t object,
                                         const char *name)
{
    uintptr_t slot = object ? items_slot(reader, python_attributes(reader, object), name) : 0;
    return slot ? memory_word(reader.memory, slot) : 0;
}

/* The first key under which a value is held. */
struct text items_name_of(struct python_reader reader, struct items items, uintptr_t value);
