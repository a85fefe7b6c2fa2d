#include "base/spool.h"

#include "base/system.h"

#include <fcntl.h>
#include <sys/file.h>

enum {
    LARGEST_USUAL_EXTENT = 128 << 10,
    LARGEST_FACT = 16 << 20,
    /* Bounds the address space that moving a window borrows. */
    LONGEST_HOP = 16 << 20,
};

struct spool_header *spool;
struct settings settings;
static bool has_no_address_space;

void spool_read_settings(void)
{
    settings = spool->settings;
    memset(settings.patterns + sizeof settings.patterns - 2, 0, 2);
    settings.period = settings.period ? settings.period : 1;
}

void spool_mind_deadline(void)
{
    if (settings.deadline && now() >= settings.deadline && !spool->closed)
        spool->closed = true;
}

bool spool_map(long descriptor)
{
    if (descriptor < 0)
        return false;
    /* The mapping keeps the lock, which tells a spool in use from an abandoned one. */
    SYSCALL(SYS_flock, descriptor, LOCK_SH | LOCK_NB);
    struct spool_header *header = mapping_or_null(
        SYSCALL(SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    SYSCALL(SYS_close, descriptor);
    if (!header)
        return false;
    /* This also stops read-ahead, which would fill the page cache with the file's holes. */
    pages_mark(header, PAGE_BYTES);
    if (header->magic != SPOOL_MAGIC || header->closed) {
        SYSCALL(SYS_munmap, header, PAGE_BYTES);
        return false;
    }
    spool = header;
    spool_read_settings();
    pages_report_shortage_in(&spool->lacked_memory);
    return true;
}

bool spool_open(const char *path)
{
    return spool_map(SYSCALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
}

uint32_t spool_new_id(void)
{
    if (atomic_load(&spool->last_id) >= ID_LIMIT - (1 << 20))
        return 0;
    return atomic_fetch_add(&spool->last_id, 1) + 1;
}

static bool resize_window(struct spool_writer *writer, size_t bytes)
{
    void *moved = resize_pages(writer->extent, writer->mapped_bytes, bytes);
    if (!moved)
        return false;
    writer->extent = moved;
    writer->mapped_bytes = (uint32_t)bytes;
    return true;
}

/* With no descriptor, a later part of the file is reached by growing a mapping of an earlier part
 * and dropping its front. */
static bool move_window(struct spool_writer *writer, uint64_t offset, size_t bytes)
{
    if (!writer->extent) {
        writer->extent = resize_pages(spool, 0, PAGE_BYTES);
        if (!writer->extent)
            return false;
        writer->mapped_bytes = PAGE_BYTES;
        SYSCALL(SYS_madvise, writer->extent, PAGE_BYTES, MADV_DONTFORK);
    }
    while (writer->extent_offset < offset) {
        uint64_t hop = offset - writer->extent_offset;
        hop = hop < LONGEST_HOP ? hop : LONGEST_HOP;
        while (hop && !resize_window(writer, hop + bytes))
            hop = hop / 2 / PAGE_BYTES * PAGE_BYTES;
        if (!hop)
            return false;
        release_pages(writer->extent, hop);
        writer->extent = (struct extent_header *)((char *)writer->extent + hop);
        writer->extent_offset += hop;
        writer->mapped_bytes = (uint32_t)bytes;
    }
    return true;
}

/* On a full disk, a store to a new page of a mapped file raises SIGBUS. When the kernel makes the
 * first store on our behalf, it returns an error instead. */
static bool back_with_disk(char *pages, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += PAGE_BYTES)
        if (SYSCALL(SYS_rt_sigprocmask, 0, 0, pages + offset, KERNEL_SIGSET_BYTES) != 0)
            return false;
    return true;
}

static bool has_room_at(const struct spool_writer *writer, uint64_t offset, size_t bytes)
{
    return offset % PAGE_BYTES == 0 && offset > writer->extent_offset &&
           offset < settings.capacity && bytes <= settings.capacity - offset;
}

/* Extents start small, for processes that end at once, and double. After a failure none is tried
 * again, since that would cost the program system calls for every record. */
static bool start_extent(struct spool_writer *writer, size_t needed)
{
    if (spool->closed || has_no_address_space)
        return false;
    size_t bytes = writer->mapped_bytes ? 2 * (size_t)writer->mapped_bytes : PAGE_BYTES;
    bytes = bytes < LARGEST_USUAL_EXTENT ? bytes : LARGEST_USUAL_EXTENT;
    while (bytes < needed + sizeof(struct extent_header))
        bytes *= 2;
    uint64_t offset = atomic_fetch_add(&spool->used, bytes);
    bool fits = has_room_at(writer, offset, bytes);
    if (fits && !move_window(writer, offset, bytes)) {
        has_no_address_space = true;
        pages_report_shortage();
    } else if (!fits || !back_with_disk((char *)writer->extent, bytes)) {
        spool->is_full = spool->closed = true;
    } else {
        writer->record_count = 0;
        writer->extent->size = writer->extent->data_start = writer->data_start = (uint32_t)bytes;
        atomic_signal_fence(memory_order_release);
        writer->extent->magic = EXTENT_MAGIC;
        return true;
    }
    if (writer->extent)
        release_pages(writer->extent, writer->mapped_bytes);
    *writer = (struct spool_writer){0};
    return false;
}

/* What comes after the end of the recording is not lost from it. */
static bool count_loss(void)
{
    if (!spool->closed || spool->is_full)
        atomic_fetch_add(&spool->lost_records, 1);
    return false;
}

static char *next_record(const struct spool_writer *writer)
{
    return (char *)(writer->extent + 1 + writer->record_count);
}

static bool has_room(const struct spool_writer *writer, size_t bytes)
{
    return writer->extent &&
           next_record(writer) + bytes <= (char *)writer->extent + writer->data_start;
}

static bool make_room(struct spool_writer *writer, size_t data_size)
{
    size_t needed = RECORD_BYTES + data_size;
    return has_room(writer, needed) ||
           (data_size <= LARGEST_FACT && start_extent(writer, needed)) || count_loss();
}

static char *take_data(struct spool_writer *writer, size_t size)
{
    writer->extent->data_start = writer->data_start -= (uint32_t)size;
    return (char *)writer->extent + writer->data_start;
}

/* The count moves last, so a process killed half-way leaves no half record. */
static void commit(struct spool_writer *writer, const void *records, uint32_t count)
{
    memcpy(next_record(writer), records, count * RECORD_BYTES);
    writer->record_count += count;
    atomic_store_explicit(&writer->extent->record_count, writer->record_count,
                          memory_order_release);
}

bool spool_write_all(struct spool_writer *writer, const void *records, uint32_t count)
{
    if (!make_room(writer, (count - 1) * RECORD_BYTES))
        return false;
    commit(writer, records, count);
    return true;
}

bool spool_write(struct spool_writer *writer, const void *record)
{
    return spool_write_all(writer, record, 1);
}

bool spool_write_fact(struct spool_writer *writer, struct fact_record fact,
                      const struct field *fields, size_t field_count)
{
    size_t data_size = 0;
    for (size_t i = 0; i < field_count; i++)
        data_size += sizeof(uint32_t) + fields[i].size;
    if (!make_room(writer, data_size))
        return false;
    fact.timestamp = fact.timestamp ? fact.timestamp : now();
    fact.data_size = (uint32_t)data_size;
    char *data = take_data(writer, data_size);
    fact.data_offset = writer->data_start;
    for (size_t i = 0; i < field_count; i++) {
        uint32_t size = (uint32_t)fields[i].size;
        data = mempcpy(data, &size, sizeof size);
        if (size)
            data = mempcpy(data, fields[i].bytes, size);
    }
    commit(writer, &fact, 1);
    return true;
}

bool spool_begin_blocks(struct spool_writer *writer, enum record_type type, size_t bytes)
{
    if (!start_extent(writer, RECORD_BYTES + (bytes < LARGEST_FACT ? bytes : LARGEST_FACT)))
        return count_loss();
    for (size_t offset = PAGE_BYTES; offset < writer->mapped_bytes; offset += PAGE_BYTES)
        memset((char *)writer->extent + offset, 0, KERNEL_SIGSET_BYTES);
    commit(writer, &(struct fact_record){RECORD_BLOCKS, type}, 1);
    return true;
}

void *spool_take_block(struct spool_writer *writer, size_t size)
{
    return has_room(writer, size) ? take_data(writer, size) : NULL;
}
