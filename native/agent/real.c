#include "agent/real.h"

#include "base/order.h"
#include "base/own_memory.h"
#include "base/text.h"
#include "walk/unwind/image.h"

#include <errno.h>

struct rebound rebound[MOST_REBOUND];
_Atomic size_t rebound_count;

Elf64_Sym *find_definition(const struct link_map **link, const char *name)
{
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    memory->trusting = true;
    for (; *link; *link = (*link)->l_next) {
        const struct image image = {.bias = (*link)->l_addr, .dynamic = (uintptr_t)(*link)->l_ld};
        uintptr_t entry = image_symbol_entry(memory, &image, name);
        if (entry)
            return (Elf64_Sym *)entry;
    }
    return NULL;
}

const struct link_map *own_link(void)
{
    const struct link_map *link = _r_debug.r_map;
    while (link && link->l_ld != _DYNAMIC)
        link = link->l_next;
    return link;
}

const struct link_map *real_provider(const char *name)
{
    const struct link_map *link = own_link() ? own_link()->l_next : NULL;
    if (!find_definition(&link, name)) { /* The agent was loaded late, after the C library. */
        link = _r_debug.r_map;
        find_definition(&link, name);
    }
    return link == own_link() ? NULL : link;
}

void *find_real(const char *name)
{
    finish_reads(); /* Of the word that led to a hook, which was changed after this table. */
    for (size_t i = 0; i < rebound_count; i++)
        if (strcmp(rebound[i].name, name) == 0)
            return (void *)rebound[i].real;
    const struct link_map *link = real_provider(name);
    const Elf64_Sym *symbol = find_definition(&link, name);
    return symbol ? (void *)(link->l_addr + symbol->st_value) : NULL;
}

void *find_outdated_real(const char *name)
{
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    memory->trusting = true;
    uintptr_t function = 0;
    for (const struct link_map *link = real_provider(name); link && !function;
         link = link->l_next) {
        const struct image image = {.bias = link->l_addr, .dynamic = (uintptr_t)link->l_ld};
        function = link == own_link() ? 0 : image_outdated_symbol(memory, &image, name);
    }
    return (void *)function;
}

static long fail_by_result(void)
{
    return ENOSYS;
}

static long fail_by_errno(void)
{
    errno = ENOSYS;
    return -1;
}

void *find_real_or_failing(void **found, const char *name)
{
    void *function = find_real(name);
    if (function)
        return *found = function;
    return starts_with(name, "pthread_") ? fail_by_result : fail_by_errno;
}
