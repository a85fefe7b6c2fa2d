#include "spool/spool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

enum { LARGEST_FRONT = 64 << 20 };
/* Threads that pass the check together each take an id, so it leaves this many spare. */
enum { SPARE_IDS = 1 << 20 };

_Static_assert(sizeof(struct spool_header) <= SHARED_AREA_OFFSET, "the shared area follows");

struct spool_header *spool;
struct settings settings;

static uint64_t queue_offset(const struct settings *layout, unsigned size_class)
{
    uint64_t bytes = sizeof(struct free_extents) + layout->free_extent_slots * sizeof(uint32_t);
    return FREE_EXTENTS_OFFSET + size_class * bytes;
}

static uint64_t presences_offset(const struct settings *layout)
{
    return queue_offset(layout, EXTENT_SIZE_COUNT) + layout->known_code_slots * sizeof(uint64_t);
}

static uint64_t handovers_offset(const struct settings *layout)
{
    return presences_offset(layout) + layout->presence_slots * sizeof(struct presence);
}

static bool is_sound(const struct settings *layout)
{
    uint64_t end = handovers_offset(layout) + layout->handover_slots * sizeof(struct handover);
    return layout->free_extent_slots % 2 == 0 && /* The counts must be aligned. */
           layout->presence_slots >= 1 && layout->handover_slots >= 2 &&
           end <= layout->first_extent && layout->first_extent <= LARGEST_FRONT &&
           layout->first_extent <= layout->capacity;
}

static bool is_open_spool(const struct spool_header *header, const struct settings *asked)
{
    return memcmp(header->magic, SPOOL_MAGIC, sizeof header->magic) == 0 && !header->closed &&
           is_sound(asked);
}

static void take_settings(struct settings asked)
{
    memset(asked.patterns + sizeof asked.patterns - 2, 0, 2);
    memset(asked.span_patterns + sizeof asked.span_patterns - 2, 0, 2);
    asked.period = asked.period ? asked.period : 1;
    settings = asked;
}

void spool_read_settings(void)
{
    struct settings asked = spool->settings;
    /* The mapping was made for these. */
    asked.capacity = settings.capacity;
    asked.first_extent = settings.first_extent;
    asked.free_extent_slots = settings.free_extent_slots;
    asked.known_code_slots = settings.known_code_slots;
    asked.presence_slots = settings.presence_slots;
    asked.handover_slots = settings.handover_slots;
    take_settings(asked);
}

bool spool_map(long descriptor)
{
    if (descriptor < 0)
        return false;
    /* The mapping keeps the lock, which tells a spool in use from an abandoned one. */
    SYSCALL(SYS_flock, descriptor, LOCK_SH | LOCK_NB);
    struct spool_header *header = mapping_or_null(
        SYSCALL(SYS_mmap, 0, page_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0));
    SYSCALL(SYS_close, descriptor);
    if (!header)
        return false;
    /* This also stops read-ahead, which would fill the page cache with the file's holes. */
    pages_mark(header, page_bytes());
    const struct settings asked = header->settings;
    bool is_usable = is_open_spool(header, &asked);
    struct spool_header *front =
        is_usable ? resize_pages(header, page_bytes(), page_ceiling(asked.first_extent)) : NULL;
    if (!front) {
        SYSCALL(SYS_munmap, header, page_bytes());
        return false;
    }
    spool = front;
    take_settings(asked);
    pages_report_shortage_in(&spool->lacked_memory);
    return true;
}

enum { ROOM_FOR_ANY_FRONT = 8 << 20 };
_Atomic uint32_t spool_generation;

/* It is made elsewhere and moved, so that it is never seen open. */
static struct spool_header *make_closed_front(void)
{
    struct spool_header *front = allocate_pages(ROOM_FOR_ANY_FRONT);
    if (front)
        front->closed = true;
    return front;
}

static bool move_over_front(void *pages, size_t bytes)
{
    bool is_moved = mapping_or_null(
        SYSCALL(SYS_mremap, pages, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, spool));
    if (!is_moved)
        SYSCALL(SYS_munmap, pages, bytes);
    return is_moved;
}

void spool_let_go(void)
{
    struct spool_header *front = spool ? make_closed_front() : NULL;
    if (front)
        move_over_front(front, ROOM_FOR_ANY_FRONT);
}

bool spool_replace(long descriptor)
{
    struct spool_header header;
    bool is_usable = SYSCALL(SYS_pread64, descriptor, &header, sizeof header, 0) == sizeof header &&
                     is_open_spool(&header, &header.settings) &&
                     header.settings.first_extent <= ROOM_FOR_ANY_FRONT &&
                     (spool || (spool = make_closed_front()));
    size_t bytes = is_usable ? page_ceiling(header.settings.first_extent) : 0;
    void *front = is_usable ? mapping_or_null(SYSCALL(SYS_mmap, 0, bytes, PROT_READ | PROT_WRITE,
                                                      MAP_SHARED, descriptor, 0))
                            : NULL;
    SYSCALL(SYS_close, descriptor);
    if (!front)
        return false;
    pages_mark(front, bytes);
    take_settings(header.settings);
    spool_generation++;
    pages_report_shortage_in(&spool->lacked_memory);
    return move_over_front(front, bytes);
}

void spool_skip_ids(uint32_t id)
{
    for (uint32_t last = spool->last_id; last < id;)
        atomic_compare_exchange_weak(&spool->last_id, &last, id);
}

bool spool_open(const char *path)
{
    return spool_map(SYSCALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC));
}

bool spool_resume(void)
{
    return atomic_exchange(&spool->awaits_resume, false);
}

void spool_close(void)
{
    spool->closed = true;
}

void spool_mind_deadline(void)
{
    if (settings.deadline && now() >= settings.deadline && !spool->closed)
        spool_close();
}

void spool_count_loss(void)
{
    atomic_fetch_add(&spool->lost_records, 1);
}

uint32_t spool_count_sampler(void)
{
    return atomic_fetch_add(&spool->started_samplers, 1);
}

uint32_t spool_new_id(void)
{
    if (atomic_load(&spool->last_id) >= ID_LIMIT - SPARE_IDS)
        return 0;
    return atomic_fetch_add(&spool->last_id, 1) + 1;
}

bool spool_has_many_ids_left(void)
{
    return settings.is_endless ||
           atomic_load_explicit(&spool->last_id, memory_order_relaxed) < ID_LIMIT / 2;
}

uint32_t spool_new_span(void)
{
    uint32_t span = atomic_fetch_add(&spool->last_span, 1) + 1;
    return span ? span : atomic_fetch_add(&spool->last_span, 1) + 1;
}

uint32_t spool_new_passing_id(void)
{
    /* A power of two, so that the count can overflow. */
    const uint32_t id_count = 1u << 31;
    return settings.is_endless
               ? FIRST_PASSING_ID + atomic_fetch_add(&spool->last_passing_id, 1) % id_count
               : spool_new_id();
}

struct presence *spool_presence(int tid)
{
    struct presence *slots = (void *)((char *)spool + presences_offset(&settings));
    return &slots[(uint32_t)tid % settings.presence_slots];
}

struct handover *spool_handovers(void)
{
    return (void *)((char *)spool + handovers_offset(&settings));
}

void *spool_shared_area(void)
{
    return (char *)spool + SHARED_AREA_OFFSET;
}

struct free_extents *spool_free_extents(unsigned size_class)
{
    return (void *)((char *)spool + queue_offset(&settings, size_class));
}

_Atomic uint64_t *spool_known_code(void)
{
    return (void *)((char *)spool + queue_offset(&settings, EXTENT_SIZE_COUNT));
}
