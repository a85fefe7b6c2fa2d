/* Appending to the spool. Safe in a signal handler; a writer serves one thread at a time. */
#pragma once

#include "spool/encoder.h"
#include "spool/extents.h"
#include "spool/spool.h"

struct spool_writer {
    struct window window;
    struct extent extent;
    /* The extent's header has these too, but a process of another user could change them there. */
    uint32_t record_count, data_start, process;
    int64_t begun_at;
    uint32_t generation; /* of the spool that the window is on */
};

/* Where this process keeps its id. When that changes, each writer moves on to a new extent. */
void spool_write_as(const uint32_t *process_id);

/* All return false, and count the loss, when the spool or the disk is full. */
bool spool_write(struct spool_writer *writer, const void *record);
/* Records that appear together or not at all. */
bool spool_write_all(struct spool_writer *writer, const void *records, uint32_t count);
/* facts.h has a typed function for each fact. */
bool spool_write_fact(struct spool_writer *writer, enum fact_type type, uint64_t timestamp,
                      void (*encode)(struct encoder *, const void *fact), const void *fact);

/* Moves on to a new extent for blocks of that size, with room for so many if it can. Earlier blocks
 * are final, and unmapped. */
bool spool_begin_blocks(struct spool_writer *writer, enum block_type type, size_t size,
                        size_t count);
/* Zeroed bytes that can be updated in place, or NULL if the extent is full. */
void *spool_take_block(struct spool_writer *writer, size_t size);

/* Hands the extent over to ingest. The writer can be used again. */
void spool_finish(struct spool_writer *writer);
