#include "spool/writer.h"

enum { LARGEST_USUAL_EXTENT = 128 << 10, LARGEST_FACT = 16 << 20 };

static const uint32_t NO_PROCESS = 0;
static const uint32_t *own_process = &NO_PROCESS;

void spool_write_as(const uint32_t *process_id)
{
    own_process = process_id;
}

static void seal(struct spool_writer *writer)
{
    struct extent_header *header = writer->extent.header;
    /* Between two recordings, ingest may have taken it back. */
    if (header && writer->generation == spool_generation && header->begun_at == writer->begun_at)
        atomic_store_explicit(&header->sealed_at, (int64_t)now(), memory_order_release);
    writer->extent = (struct extent){0};
}

void spool_finish(struct spool_writer *writer)
{
    seal(writer);
    window_close(&writer->window);
}

/* Ingest ignores an extent until it has begun, so it never sees what an earlier writer left. */
static void begin(struct spool_writer *writer, uint32_t block_type)
{
    struct extent_header *header = writer->extent.header;
    header->record_count = writer->record_count = 0;
    header->data_start = writer->data_start = writer->extent.size;
    header->process = writer->process = *own_process;
    header->block_type = block_type;
    header->sealed_at = 0;
    writer->begun_at = (int64_t)now();
    atomic_store_explicit(&header->begun_at, writer->begun_at, memory_order_release);
}

/* Extents start small, for processes that end at once, and double. */
static bool move_on(struct spool_writer *writer, uint32_t block_type, size_t needed, size_t wanted)
{
    if (spool_is_closed())
        return false;
    size_t doubled = 2 * (size_t)writer->extent.size;
    size_t usual = doubled < LARGEST_USUAL_EXTENT ? doubled : LARGEST_USUAL_EXTENT;
    wanted += sizeof(struct extent_header);
    seal(writer);
    if (writer->generation != spool_generation)
        window_close(&writer->window);
    writer->generation = spool_generation;
    writer->extent = extent_take(&writer->window, sizeof(struct extent_header) + needed,
                                 wanted > usual ? wanted : usual);
    if (!writer->extent.header) {
        window_close(&writer->window);
        return false;
    }
    begin(writer, block_type);
    return true;
}

/* What comes after the end of the recording is not lost from it. */
static bool count_loss(void)
{
    if (!spool_is_closed() || spool->is_full)
        spool_count_loss();
    return false;
}

static size_t records_end(const struct spool_writer *writer)
{
    return sizeof(struct extent_header) + (size_t)writer->record_count * RECORD_BYTES;
}

static bool has_room(const struct spool_writer *writer, size_t bytes)
{
    return writer->extent.header && writer->process == *own_process &&
           records_end(writer) + bytes <= writer->data_start;
}

static bool make_room(struct spool_writer *writer, size_t bytes)
{
    return has_room(writer, bytes) || (bytes <= LARGEST_FACT && move_on(writer, 0, bytes, bytes)) ||
           count_loss();
}

static char *take_data(struct spool_writer *writer, size_t size)
{
    writer->data_start -= (uint32_t)size;
    return (char *)writer->extent.header + writer->data_start;
}

static void publish_data(struct spool_writer *writer)
{
    atomic_store_explicit(&writer->extent.header->data_start, writer->data_start,
                          memory_order_release);
}

/* The count moves last, so a process killed half-way leaves no half record. */
static void commit(struct spool_writer *writer, const void *records, uint32_t count)
{
    memcpy((char *)writer->extent.header + records_end(writer), records, count * RECORD_BYTES);
    writer->record_count += count;
    atomic_store_explicit(&writer->extent.header->record_count, writer->record_count,
                          memory_order_release);
}

bool spool_write_all(struct spool_writer *writer, const void *records, uint32_t count)
{
    if (!make_room(writer, count * RECORD_BYTES))
        return false;
    commit(writer, records, count);
    return true;
}

bool spool_write(struct spool_writer *writer, const void *record)
{
    return spool_write_all(writer, record, 1);
}

bool spool_write_fact(struct spool_writer *writer, enum fact_type type, uint64_t timestamp,
                      void (*encode)(struct encoder *, const void *fact), const void *fact)
{
    struct encoder measured = {0};
    encode(&measured, fact);
    if (!make_room(writer, RECORD_BYTES + measured.size))
        return false;
    encode(&(struct encoder){.start = take_data(writer, measured.size)}, fact);
    publish_data(writer);
    const struct fact_record record = {.type = type,
                                       .timestamp = (int64_t)(timestamp ? timestamp : now()),
                                       .data_offset = writer->data_start,
                                       .data_size = (uint32_t)measured.size};
    commit(writer, &record, 1);
    return true;
}

bool spool_begin_blocks(struct spool_writer *writer, enum block_type type, size_t size,
                        size_t count)
{
    return move_on(writer, type, size, size * count) || count_loss();
}

void *spool_take_block(struct spool_writer *writer, size_t size)
{
    if (!has_room(writer, size))
        return NULL;
    void *block = memset(take_data(writer, size), 0, size);
    publish_data(writer);
    return block;
}
