#include "spool/extents.h"

#include "base/forgettable.h"
#include "spool/spool.h"

#include <string.h>

/* A small spool must still have room for several writers, and for ingest to lag. */
enum { FEWEST_EXTENTS = 32 };

/* Neither is tried again, since that would cost the program system calls for every record. */
static bool has_no_address_space, has_no_disk;
FORGETTABLE(has_no_address_space);
FORGETTABLE(has_no_disk);

static uint32_t bytes_of(unsigned size_class)
{
    return (uint32_t)SMALLEST_EXTENT << size_class;
}

static unsigned class_for(size_t bytes)
{
    unsigned size_class = 0;
    while (size_class + 1 < EXTENT_SIZE_COUNT && bytes_of(size_class) < bytes)
        size_class++;
    return size_class;
}

/* Any process can write what an offset is read from. */
static bool is_in_spool(uint64_t offset, uint32_t bytes)
{
    return offset % SMALLEST_EXTENT == 0 && offset >= settings.first_extent &&
           offset < settings.capacity && bytes <= settings.capacity - offset;
}

static struct extent_header *look_at(struct window *window, uint64_t offset, uint32_t bytes)
{
    struct extent_header *header = window_move(window, offset, bytes);
    if (!header) {
        has_no_address_space = true;
        pages_report_shortage();
    }
    return header;
}

/* An offset, or 0 if the queue is empty. */
static uint64_t dequeue(struct free_extents *queue)
{
    _Atomic uint32_t *slots = (void *)(queue + 1);
    for (uint64_t taken = queue->taken; settings.free_extent_slots && taken < queue->offered;) {
        /* Read first: once the count has moved on, ingest may fill the slot again. */
        uint64_t offset = (uint64_t)slots[taken % settings.free_extent_slots] * SMALLEST_EXTENT;
        if (atomic_compare_exchange_weak(&queue->taken, &taken, taken + 1))
            return offset;
    }
    return 0;
}

/* From Linux 5.14, one call stands for a fault on each page. */
static bool map_for_writing(char *start, size_t bytes)
{
    enum { POPULATE_WRITE = 23, LEAST_READ_AHEAD = 512 << 10 };
    uintptr_t page = page_floor((uintptr_t)start); /* A large page holds several extents. */
    size_t span = (uintptr_t)start + bytes - page;
    /* Only reading ahead takes pages in large pieces, which is four times as fast. The agent's
     * mark forbids it. */
    if (bytes >= LEAST_READ_AHEAD)
        SYSCALL(SYS_madvise, page, span, MADV_NORMAL);
    bool is_mapped = SYSCALL(SYS_madvise, page, span, POPULATE_WRITE) == 0;
    if (bytes >= LEAST_READ_AHEAD)
        pages_mark((void *)page, span);
    return is_mapped;
}

static struct extent take_free(struct window *window, unsigned size_class)
{
    uint32_t bytes = bytes_of(size_class);
    for (uint32_t tries = 0; tries < settings.free_extent_slots && !has_no_address_space; tries++) {
        uint64_t offset = dequeue(spool_free_extents(size_class));
        if (!offset)
            break;
        bool was_used = is_in_spool(offset, bytes) && offset + bytes <= spool->used;
        struct extent_header *header = was_used ? look_at(window, offset, bytes) : NULL;
        if (header && memcmp(header->magic, EXTENT_MAGIC, sizeof header->magic) == 0 &&
            header->size == bytes && !header->begun_at) {
            map_for_writing((char *)header, bytes);
            return (struct extent){.header = header, .size = bytes};
        }
    }
    return (struct extent){0};
}

/* On a full disk, a store to a new page of a mapped file raises SIGBUS. When the kernel makes the
 * first store on our behalf, it returns an error instead. */
static bool back_with_disk(char *start, size_t bytes)
{
    if (map_for_writing(start, bytes))
        return true;
    for (size_t offset = 0; offset < bytes; offset += SMALLEST_EXTENT)
        if (SYSCALL(SYS_rt_sigprocmask, 0, 0, start + offset, KERNEL_SIGSET_BYTES) != 0)
            return false;
    return true;
}

static struct extent take_fresh(struct window *window, unsigned size_class)
{
    uint32_t bytes = bytes_of(size_class);
    uint64_t offset = spool->used;
    do {
        if (has_no_disk || has_no_address_space || !is_in_spool(offset, bytes))
            return (struct extent){0};
    } while (!atomic_compare_exchange_weak(&spool->used, &offset, offset + bytes));
    struct extent_header *header = look_at(window, offset, bytes);
    if (!header)
        return (struct extent){0};
    if (!back_with_disk((char *)header, bytes)) {
        has_no_disk = true;
        return (struct extent){0};
    }
    header->size = bytes;
    atomic_thread_fence(memory_order_release);
    memcpy(header->magic, EXTENT_MAGIC, sizeof header->magic);
    return (struct extent){.header = header, .size = bytes};
}

static struct extent take_of_class(struct window *window, unsigned size_class)
{
    struct extent extent = take_free(window, size_class);
    return extent.header ? extent : take_fresh(window, size_class);
}

struct extent extent_take(struct window *window, size_t needed, size_t wanted)
{
    size_t fair_share = settings.capacity / FEWEST_EXTENTS;
    wanted = wanted < fair_share ? wanted : fair_share;
    unsigned least = class_for(needed), best = class_for(wanted > needed ? wanted : needed);
    struct extent extent = take_of_class(window, best);
    for (unsigned larger = best + 1; !extent.header && larger < EXTENT_SIZE_COUNT; larger++)
        extent = take_free(window, larger);
    for (unsigned smaller = best; !extent.header && smaller-- > least;)
        extent = take_of_class(window, smaller);
    /* A recording without end loses records meanwhile, and goes on once ingest has caught up. */
    if (!extent.header && !has_no_address_space && !settings.is_endless)
        spool->is_full = spool->closed = true;
    return extent;
}
