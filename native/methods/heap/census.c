#include "methods/heap/census.h"

#include "base/sparse_bits.h"
#include "methods/heap/blocks.h"
#include "methods/heap/mappings.h"
#include "methods/heap/touched.h"

enum { LEAST_RISE = 1 << 20, IDLE_PER_BUSY = 50 };
/* As parts of the last census. */
enum { MUCH_HIGHER = 32, HIGHER = 256 };

/* The pages on which recorded blocks have been. */
static struct sparse_bits heap_pages = {.table_bits = PAGE_TABLE_BITS};
static int64_t highest;
static uintptr_t heap_end;
static uint64_t rests_until;

void census_begin_process(void)
{
    highest = 0;
    rests_until = 0;
    /* What an earlier recording or the parent left there was never freed in this one's sight. */
    sparse_bits_remove(&heap_pages, 0, UINT64_MAX);
}

int64_t census_note_block(uintptr_t address, size_t size)
{
    size_t page = page_bytes();
    uint64_t first = address / page, last = (address + size) / page;
    bool is_known = last - first <= 1 && sparse_bits_has(&heap_pages, first) &&
                    sparse_bits_has(&heap_pages, last);
    return is_known ? 0 : (int64_t)(sparse_bits_add(&heap_pages, first, last + 1) * page);
}

void census_forget_pages(uintptr_t start, size_t size)
{
    sparse_bits_remove(&heap_pages, start / page_bytes(),
                       page_ceiling(start + size) / page_bytes());
}

static int64_t forget_if_absent(uintptr_t page, bool is_resident)
{
    if (!is_resident)
        sparse_bits_remove(&heap_pages, page, page + 1);
    return 0;
}

void census_forget_absent_pages(uintptr_t start, size_t size)
{
    sum_over_pages(start, size, forget_if_absent);
}

static int64_t resident_between(uint64_t first_page, uint64_t end_page)
{
    return touched_count_resident(first_page * page_bytes(),
                                  (end_page - first_page) * page_bytes());
}

struct tally {
    int64_t timestamp;
    int64_t absent_bytes, mapped_bytes;
    /* Neighbours mostly have one site, and share a fact. */
    uint32_t site;
    int64_t resident_bytes;
};

static void count_block(struct block *block, void *argument)
{
    struct tally *tally = argument;
    int64_t resident = touched_count_resident(block->address, block->size);
    double absent = 1 - (double)resident / (double)block->size;
    tally->absent_bytes += (int64_t)(absent * (double)block_weight(block).bytes);
}

static void record_mappings(struct tally *tally)
{
    if (tally->resident_bytes)
        RECORD_FACT(mapped_pages, .timestamp = tally->timestamp, .process = process_id(),
                    .stack = (int64_t)site_at(tally->site)->stack,
                    .allocator = site_at(tally->site)->type,
                    .resident_bytes = tally->resident_bytes);
    tally->resident_bytes = 0;
}

static void count_mapping(struct block *mapping, void *argument)
{
    struct tally *tally = argument;
    if (mapping->site != tally->site)
        record_mappings(tally);
    tally->site = mapping->site;
    tally->mapped_bytes += (int64_t)mapping->size;
    tally->resident_bytes += touched_count_resident(mapping->address, page_ceiling(mapping->size));
}

static bool is_higher(const struct residence *residence, int64_t part)
{
    return residence->private + residence->shared > highest + highest / part + LEAST_RISE;
}

bool census_is_outdated(const struct residence *residence)
{
    return is_higher(residence, HIGHER);
}

void census_consider(const struct residence *residence, enum census_need need)
{
    if (residence->heap_end < heap_end)
        census_forget_pages(residence->heap_end, heap_end - residence->heap_end);
    heap_end = residence->heap_end;
    if (settings.is_endless)
        return;
    uint64_t start = now();
    bool is_due = need == CENSUS_IF_HIGHER
                      ? is_higher(residence, HIGHER)
                      : is_higher(residence, MUCH_HIGHER) && start >= rests_until;
    if (!is_due && need != CENSUS_AT_END)
        return;
    int64_t resident = residence->private + residence->shared;
    highest = resident > highest ? resident : highest;
    struct tally tally = {.timestamp = (int64_t)start};
    wide_blocks_update(SMALLEST_MEASURED, count_block, &tally);
    mappings_update(count_mapping, &tally);
    record_mappings(&tally);
    RECORD_FACT(census, .timestamp = tally.timestamp, .process = process_id(),
                .is_at_end = need == CENSUS_AT_END, .resident_bytes = resident,
                .heap_bytes = sparse_bits_sum(&heap_pages, resident_between),
                .block_bytes = accounts_live_bytes() - tally.mapped_bytes - tally.absent_bytes,
                .block_count = accounts_live_blocks());
    rests_until = start + IDLE_PER_BUSY * (now() - start);
}
