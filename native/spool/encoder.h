/* How the fields of a fact are laid out; see src/cutaway/spool/facts.py. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct field {
    const void *bytes;
    size_t size;
};

struct text {
    struct field characters; /* NULL bytes if the object is not a str */
    uint8_t width;           /* 1, 2 or 4 bytes a character */
};

struct field_list {
    const struct field *items;
    size_t count;
};

struct text_list {
    const struct text *items;
    size_t count;
};

static inline struct field string_field(const char *string)
{
    return (struct field){.bytes = string, .size = strlen(string)};
}

/* With nowhere to write, it only measures. */
struct encoder {
    char *start;
    size_t size;
};

static inline void encode_raw(struct encoder *encoder, const void *bytes, size_t size)
{
    if (encoder->start && size)
        memcpy(encoder->start + encoder->size, bytes, size);
    encoder->size += size;
}

static inline void encode_number(struct encoder *encoder, uint64_t number)
{
    encode_raw(encoder, &number, sizeof number);
}

static inline void encode_bytes(struct encoder *encoder, struct field field)
{
    uint32_t size = (uint32_t)field.size;
    encode_raw(encoder, &size, sizeof size);
    encode_raw(encoder, field.bytes, size);
}

static inline void encode_text(struct encoder *encoder, struct text text)
{
    encode_number(encoder, text.width);
    encode_bytes(encoder, text.characters);
}

static inline void encode_bytes_list(struct encoder *encoder, struct field_list list)
{
    for (size_t i = 0; i < list.count; i++)
        encode_bytes(encoder, list.items[i]);
}

static inline void encode_text_list(struct encoder *encoder, struct text_list list)
{
    for (size_t i = 0; i < list.count; i++)
        encode_text(encoder, list.items[i]);
}
