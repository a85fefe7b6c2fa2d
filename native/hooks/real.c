#include "hooks/real.h"

#include "base/own_memory.h"
#include "unwind/image.h"

#include <link.h>

void *find_real(const char *name)
{
    const struct link_map *link = _r_debug.r_map;
    while (link && link->l_ld != _DYNAMIC)
        link = link->l_next;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    memory->trusting = true;
    for (link = link ? link->l_next : NULL; link; link = link->l_next) {
        const struct image image = {.bias = link->l_addr, .dynamic = (uintptr_t)link->l_ld};
        uintptr_t address = image_symbol(memory, &image, name);
        if (address)
            return (void *)address;
    }
    return NULL;
}
