#include "methods/heap/mappings.h"

#include "base/array.h"
#include "methods/heap/touched.h"

/* In falling order of address, as the kernel hands them out. */
static struct {
    brief_lock lock;
    struct pages pages;
    size_t count;
} *mappings;

bool mappings_create(void)
{
    if (!mappings)
        mappings = allocate_pages_wiped_on_fork(sizeof *mappings);
    if (mappings) {
        lock_take(&mappings->lock);
        mappings->count = 0;
        lock_release(&mappings->lock);
    }
    return mappings != NULL;
}

static struct block *at(size_t index)
{
    return (struct block *)mappings->pages.start + index;
}

static uintptr_t end_of(const struct block *block)
{
    return (uintptr_t)block->address + block->size;
}

static size_t first_below(uintptr_t address)
{
    size_t low = 0, high = mappings->count;
    while (low < high)
        if (at((low + high) / 2)->address < address)
            high = (low + high) / 2;
        else
            low = (low + high) / 2 + 1;
    return low;
}

static bool insert(struct block block)
{
    if (!pages_reserve(&mappings->pages, (mappings->count + 1) * sizeof block))
        return false;
    size_t index = first_below(block.address);
    memmove(at(index + 1), at(index), (mappings->count++ - index) * sizeof block);
    *at(index) = block;
    return true;
}

void mappings_add(struct account *account, const struct block *block, uint64_t time)
{
    lock_take(&mappings->lock);
    if (insert(*block))
        account_allocate(account, block, time);
    touched_forget(block->address, block->size);
    lock_release(&mappings->lock);
}

static struct block part_of(struct block block, uintptr_t start, uintptr_t end, bool is_piece)
{
    block.address = start;
    block.size = end - start;
    block.is_piece |= is_piece;
    return block;
}

bool mappings_remove(struct account *account, uintptr_t start, size_t size, block_ending *end_part)
{
    uintptr_t end = page_ceiling(start + size);
    bool is_found = false;
    lock_take(&mappings->lock);
    for (size_t index; (index = first_below(end)) < mappings->count && end_of(at(index)) > start;
         is_found = true) {
        const struct block whole = *at(index);
        memmove(at(index), at(index + 1), (--mappings->count - index) * sizeof whole);
        /* One of the parts that remain goes on as the allocation. */
        bool has_head = whole.address < start;
        bool has_tail = end_of(&whole) > end;
        if (has_head)
            insert(part_of(whole, whole.address, start, false));
        if (has_tail)
            insert(part_of(whole, end, end_of(&whole), has_head));
        struct block part = part_of(whole, has_head ? start : whole.address,
                                    has_tail ? end : end_of(&whole), has_head || has_tail);
        end_part(account, &part);
    }
    lock_release(&mappings->lock);
    return is_found;
}

void mappings_update(void (*visit)(struct block *, void *), void *argument)
{
    lock_take(&mappings->lock);
    for (size_t index = 0; index < mappings->count; index++)
        visit(at(index), argument);
    lock_release(&mappings->lock);
}
