#include "base/spool.h"

#include "base/system.h"

#include <fcntl.h>

enum {
    LARGEST_USUAL_EXTENT = 128 << 10,
    LARGEST_FACT = 16 << 20,
    /* Bounds the address space that moving a window borrows, for programs under RLIMIT_AS. */
    LONGEST_HOP = 16 << 20,
};

struct spool_header *spool;

bool spool_open(const char *path)
{
    long descriptor = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    struct spool_header *header = mapping_or_null(
        SYSCALL(SYS_mmap, 0, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    SYSCALL(SYS_close, descriptor);
    if (!header)
        return false;
    /* Read-ahead would fill the page cache with the file's holes. */
    SYSCALL(SYS_madvise, header, PAGE_BYTES, MADV_RANDOM);
    if (header->magic != SPOOL_MAGIC || header->closed)
        return false;
    spool = header;
    return true;
}

uint32_t spool_new_id(void)
{
    if (atomic_load(&spool->last_id) >= ID_LIMIT - (1 << 20))
        return 0;
    return atomic_fetch_add(&spool->last_id, 1) + 1;
}

static bool resize_window(struct spool_writer *writer, size_t bytes)
{
    void *moved = mapping_or_null(
        SYSCALL(SYS_mremap, writer->extent, writer->mapped_bytes, bytes, MREMAP_MAYMOVE));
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
        writer->extent = mapping_or_null(SYSCALL(SYS_mremap, spool, 0, PAGE_BYTES, MREMAP_MAYMOVE));
        if (!writer->extent)
            return false;
        writer->mapped_bytes = PAGE_BYTES;
        SYSCALL(SYS_madvise, writer->extent, PAGE_BYTES, MADV_DONTFORK);
    }
    while (writer->extent_offset < offset) {
        uint64_t hop = offset - writer->extent_offset;
        hop = hop < LONGEST_HOP ? hop : LONGEST_HOP;
        if (!resize_window(writer, hop + bytes))
            return false;
        SYSCALL(SYS_munmap, writer->extent, hop);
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

/* Extents start small, for processes that end at once, and double. */
static bool start_extent(struct spool_writer *writer, size_t needed)
{
    size_t bytes = writer->mapped_bytes ? 2 * (size_t)writer->mapped_bytes : PAGE_BYTES;
    bytes = bytes < LARGEST_USUAL_EXTENT ? bytes : LARGEST_USUAL_EXTENT;
    while (bytes < needed + sizeof(struct extent_header))
        bytes *= 2;
    uint64_t offset = atomic_fetch_add(&spool->used, bytes);
    if (offset + bytes <= spool->capacity && move_window(writer, offset, bytes) &&
        back_with_disk((char *)writer->extent, bytes)) {
        writer->extent->size = writer->extent->data_start = (uint32_t)bytes;
        atomic_signal_fence(memory_order_release);
        writer->extent->magic = EXTENT_MAGIC;
        return true;
    }
    if (writer->extent)
        SYSCALL(SYS_munmap, writer->extent, writer->mapped_bytes);
    *writer = (struct spool_writer){0};
    /* Trying again would cost the program system calls for every record. */
    atomic_store(&spool->closed, 1);
    return false;
}

static char *next_record(const struct spool_writer *writer)
{
    return (char *)(writer->extent + 1 + writer->extent->record_count);
}

static bool make_room(struct spool_writer *writer, size_t data_size)
{
    size_t needed = RECORD_BYTES + data_size;
    if (writer->extent &&
        next_record(writer) + needed <= (char *)writer->extent + writer->extent->data_start)
        return true;
    if (!spool->closed && data_size <= LARGEST_FACT && start_extent(writer, needed))
        return true;
    atomic_fetch_add(&spool->lost_records, 1);
    return false;
}

/* The count moves last, so a process killed half-way leaves no half record. */
static void commit(struct spool_writer *writer, const void *records, uint32_t count)
{
    memcpy(next_record(writer), records, count * RECORD_BYTES);
    atomic_store_explicit(&writer->extent->record_count, writer->extent->record_count + count,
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
    fact.data_offset = writer->extent->data_start -= fact.data_size;
    char *data = (char *)writer->extent + fact.data_offset;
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
    if (!spool->closed &&
        start_extent(writer, RECORD_BYTES + (bytes < LARGEST_FACT ? bytes : LARGEST_FACT))) {
        for (size_t offset = PAGE_BYTES; offset < writer->extent->size; offset += PAGE_BYTES)
            memset((char *)writer->extent + offset, 0, KERNEL_SIGSET_BYTES);
        commit(writer, &(struct fact_record){RECORD_BLOCKS, type}, 1);
        return true;
    }
    atomic_fetch_add(&spool->lost_records, 1);
    return false;
}

void *spool_take_block(struct spool_writer *writer, size_t size)
{
    if (!writer->extent ||
        next_record(writer) + size > (char *)writer->extent + writer->extent->data_start)
        return NULL;
    return (char *)writer->extent + (writer->extent->data_start -= (uint32_t)size);
}
