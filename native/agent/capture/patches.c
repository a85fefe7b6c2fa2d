#include "agent/capture/patches.h"

#include "base/own_memory.h"
#include "base/system.h"

static struct patch {
    void *_Atomic *_Atomic slot; /* Set last, and read first. */
    void *original, *replacement;
} patches[256];
static _Atomic size_t count;

#define EACH_PATCH(patch) \
    for (const struct patch *patch = patches; \
         patch < patches + count && patch < patches + COUNT_OF(patches); patch++)

void patch_pointer(void *slot, void *replacement)
{
    void *original = atomic_exchange((void *_Atomic *)slot, replacement);
    EACH_PATCH (patch)
        if (patch->slot == slot && patch->replacement == replacement)
            return;
    size_t index = count++;
    if (index >= COUNT_OF(patches))
        return;
    patches[index].original = original;
    patches[index].replacement = replacement;
    patches[index].slot = slot;
}

/* The slot may have been in an object that is gone. */
static void exchange(void *_Atomic *slot, void *expected, void *wanted)
{
    if (own_memory_is_writable((void *)slot))
        atomic_compare_exchange_strong(slot, &expected, wanted);
}

void patches_undo(void)
{
    EACH_PATCH (patch)
        if (patch->slot)
            exchange(patch->slot, patch->replacement, patch->original);
}

void patches_redo(void)
{
    EACH_PATCH (patch)
        if (patch->slot)
            exchange(patch->slot, patch->original, patch->replacement);
}
