/* Appending to the spool. Safe in a signal handler; a writer serves one thread at a time. */
#pragma once

#include "base/pages.h"
#include "base/spool_format.h"

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct spool_writer {
    struct extent_header *extent;
    uint64_t extent_offset;
    uint32_t mapped_bytes;
    /* The extent's header has these too, but a process of another user could change them there. */
    uint32_t record_count, data_start;
};

struct field {
    const void *bytes;
    size_t size;
};

#define NUMBER_FIELD(number) {&(uint64_t){(uint64_t)(number)}, sizeof(uint64_t)}
#define TEXT_FIELD(text) {(text), strlen(text)}
#define FIELDS(...) \
    (const struct field[]){__VA_ARGS__}, \
        sizeof((const struct field[]){__VA_ARGS__}) / sizeof(struct field)

extern struct spool_header *spool;
/* A private copy, for the same reason. */
extern struct settings settings;

/* Maps the spool and closes the descriptor, since programs close those. */
bool spool_map(long descriptor);
bool spool_open(const char *path);
/* For a new recording in a spool that is mapped already. */
void spool_read_settings(void);
/* Closes the spool once --duration is up, which the recorder may not have lived to do. */
void spool_mind_deadline(void);

/* An id that is unique in the recording, or 0 when they have run out. */
uint32_t spool_new_id(void);

/* All return false, and count the loss, when the spool or the disk is full. */
bool spool_write(struct spool_writer *writer, const void *record);
/* Records that appear together or not at all. */
bool spool_write_all(struct spool_writer *writer, const void *records, uint32_t count);
bool spool_write_fact(struct spool_writer *writer, struct fact_record fact,
                      const struct field *fields, size_t field_count);

/* Moves on to a new extent for blocks, with room for at least that many bytes. Earlier blocks are
 * unmapped. */
bool spool_begin_blocks(struct spool_writer *writer, enum record_type type, size_t bytes);

/* Zeroed bytes that can be updated in place, or NULL if the extent is full. */
void *spool_take_block(struct spool_writer *writer, size_t size);
