#include "base/copied_memory.h"

#include <sys/uio.h>

enum { BLOCK_BYTES = 512 };

static const uint8_t *copy(struct copied_memory *copied, uintptr_t address, size_t size)
{
    uint8_t *bytes = copied->arena + copied->used;
    const struct iovec to = {bytes, size}, from = {(void *)address, size};
    if (size > sizeof copied->arena - copied->used ||
        SYSCALL(SYS_process_vm_readv, copied->pid, &to, 1, &from, 1, 0) != (long)size)
        return NULL;
    copied->used += (size + 7) & -8ul;
    return bytes;
}

static const void *fetch(struct memory *memory, uintptr_t address, size_t size)
{
    struct copied_memory *copied = (struct copied_memory *)memory;
    uintptr_t number = address / BLOCK_BYTES;
    if (address < SMALLEST_PAGE)
        return NULL;
    if (size > BLOCK_BYTES - address % BLOCK_BYTES)
        return copy(copied, address, size);
    struct copied_block *block = &copied->blocks[mix(number) % COUNT_OF(copied->blocks)];
    if (block->number != number)
        *block = (struct copied_block){number, copy(copied, number * BLOCK_BYTES, BLOCK_BYTES)};
    return block->bytes ? block->bytes + address % BLOCK_BYTES : NULL;
}

struct memory *copied_memory_begin(struct copied_memory *copied, int pid)
{
    copied->memory = (struct memory){.fetch = fetch, .is_own = true};
    copied->pid = pid;
    copied->used = 0;
    memset(copied->blocks, 0, sizeof copied->blocks);
    return &copied->memory;
}
