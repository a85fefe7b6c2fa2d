#include "base/own_memory.h"

#include "base/system.h"

#include <errno.h>
#include <linux/futex.h>

/* The kernel copies the new mask in before it looks at the operation, so an invalid operation
 * tells whether the page can be read and changes nothing. Every sandbox allows this call. */
static bool page_is_readable(uintptr_t page)
{
    return SYSCALL(SYS_rt_sigprocmask, -1, page * SMALLEST_PAGE, 0, KERNEL_SIGSET_BYTES) == -EINVAL;
}

static const void *fetch(struct memory *memory, uintptr_t address, size_t size)
{
    struct own_memory *own = (struct own_memory *)memory;
    if (address < SMALLEST_PAGE || address + size < address)
        return NULL;
    if (address >= memory->static_low && address + size <= memory->static_high)
        return (const void *)address;
    for (uintptr_t page = address / SMALLEST_PAGE; page <= (address + size - 1) / SMALLEST_PAGE;
         page++) {
        uintptr_t *known = &own->readable_pages[page % COUNT_OF(own->readable_pages)];
        if (*known != page && !page_is_readable(page))
            return NULL;
        *known = page;
    }
    return (const void *)address;
}

struct memory *own_memory_begin(struct own_memory *own)
{
    *own = (struct own_memory){.memory = {.fetch = fetch, .is_own = true}};
    return &own->memory;
}

/* This has the kernel try a write that changes nothing. */
bool own_memory_is_writable(void *address)
{
    uint32_t unused = 0;
    return SYSCALL(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}
