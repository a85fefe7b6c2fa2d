#include "methods/calls/patching/stubs.h"

#include "agent/capture/lane.h"
#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "spool/frame.h"

enum { READ_AND_RUN = PROT_READ | PROT_EXEC };

/* One binary's stubs. Their offsets follow the code. */
static struct area {
    uintptr_t image_start, image_end;
    uint8_t *code;
    size_t bytes;
    const uint32_t *stubs;
    uint32_t stub_count;
    const uint8_t *first_jump;
    uint8_t first_jump_bytes[JUMP_BYTES];
} areas[MOST_MODULES];
static _Atomic size_t areas_in_use;
/* The id of the process that is changing them, so that a forked child never waits for its parent.
 */
static _Atomic int changer;
static _Atomic bool may_be_resting;

static bool try_to_change(void)
{
    int pid = (int)SYSCALL(SYS_getpid);
    return atomic_exchange(&changer, pid) != pid;
}

static void wait_to_change(void)
{
    while (!try_to_change())
        SYSCALL(SYS_nanosleep, (&(struct timespec){0, 1000}));
}

static bool protect(uintptr_t start, uintptr_t end, int protection)
{
    return !SYSCALL(SYS_mprotect, page_floor(start), page_ceiling(end) - page_floor(start),
                    protection);
}

static uint8_t *map_at(uintptr_t address, size_t bytes)
{
    uint8_t *pages = mapping_or_null(SYSCALL(SYS_mmap, address, bytes, PROT_READ | PROT_WRITE,
                                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    if (pages && (uintptr_t)pages != address)
        SYSCALL(SYS_munmap, pages, bytes);
    return (uintptr_t)pages == address ? pages : NULL;
}

/* Below the binary if possible, and otherwise far above it, where its heap grows. */
static uint8_t *map_near(const struct image *image, size_t bytes)
{
    enum { LOWEST = 1 << 20, STEP = 1 << 20 };
    uintptr_t start = page_floor(image->start), size = page_ceiling(image->end) - start;
    uint8_t *pages = NULL;
    for (uintptr_t back = bytes; !pages && back + size < STUB_REACH && back + LOWEST <= start;
         back += STEP + page_floor(back / 8))
        pages = map_at(start - back, bytes);
    for (uintptr_t ahead = page_floor(STUB_REACH); !pages && ahead > size + bytes + STEP;
         ahead -= STEP)
        pages = map_at(start + ahead - bytes, bytes);
    return pages;
}

/* Those of a binary that lay where this one does are no longer in use. */
static struct area *take_area(const struct image *image)
{
    struct area *vacant = NULL;
    for (struct area *area = areas; area < areas + areas_in_use; area++) {
        if (area->code && area->image_start < image->end && image->start < area->image_end) {
            SYSCALL(SYS_munmap, area->code, area->bytes);
            *area = (struct area){0};
        }
        vacant = vacant || area->code ? vacant : area;
    }
    return vacant || areas_in_use == COUNT_OF(areas) ? vacant : &areas[areas_in_use++];
}

static void fill(struct area *area, const struct module *module, const struct plan *plan,
                 uintptr_t probe)
{
    uint8_t *code = memcpy(area->code, plan->code, plan->header.code_bytes);
    memcpy(code, &probe, sizeof probe);
    for (uint32_t i = 0; i < plan->header.fixup_count; i++) {
        uint32_t distance;
        memcpy(&distance, code + plan->fixups[i], sizeof distance);
        distance += (uint32_t)(module->image.bias - (uintptr_t)code);
        memcpy(code + plan->fixups[i], &distance, sizeof distance);
    }
    uint32_t *stubs = (uint32_t *)(code + plan->header.code_bytes);
    for (uint32_t i = 0; i < plan->header.patch_count; i++) {
        uint64_t frame = make_frame(FRAME_NATIVE, module->id, plan->patches[i].function);
        stubs[i] = plan->patches[i].stub;
        memcpy(code + stubs[i] - sizeof frame, &frame, sizeof frame);
    }
    area->stubs = stubs;
    area->stub_count = plan->header.patch_count;
}

/* An entry that differs from the file has a breakpoint, or another tool's patch. */
static long write_jumps(struct area *area, const struct image *image, const struct plan *plan)
{
    long count = 0;
    for (uint32_t i = 0; i < plan->header.patch_count; i++) {
        const struct function_patch *patch = &plan->patches[i];
        uint8_t *entry = (uint8_t *)(image->bias + patch->entry);
        uint8_t *jump = (uint8_t *)(image->bias + patch->jump);
        if (!image_has_code_at(image, (uintptr_t)entry) ||
            !image_has_code_at(image, (uintptr_t)jump + JUMP_BYTES - 1) ||
            memcmp(entry, patch->expected, patch->checked_bytes) != 0)
            continue;
        write_jump(jump, area->code + patch->stub);
        if (jump != entry)
            write_hop(entry, jump);
        if (!count++) {
            area->first_jump = jump;
            memcpy(area->first_jump_bytes, jump, JUMP_BYTES);
        }
    }
    return count;
}

static long install(const struct module *module, const struct plan *plan, uintptr_t probe)
{
    const struct image *image = &module->image;
    struct area *area = take_area(image);
    size_t bytes =
        page_ceiling(plan->header.code_bytes + plan->header.patch_count * sizeof *area->stubs);
    uint8_t *code = area ? map_near(image, bytes) : NULL;
    if (!code)
        return -1;
    *area = (struct area){
        .image_start = image->start, .image_end = image->end, .code = code, .bytes = bytes};
    fill(area, module, plan, probe);
    /* The code stays executable throughout: a system may refuse to make it so again. */
    if (!protect((uintptr_t)code, (uintptr_t)code + bytes, READ_AND_RUN) ||
        !protect(image->code_start, image->code_end, READ_AND_RUN | PROT_WRITE))
        return -1;
    long count = write_jumps(area, image, plan);
    protect(image->code_start, image->code_end, READ_AND_RUN);
    return count;
}

long stubs_install(const struct module *module, const struct plan *plan, uintptr_t probe)
{
    wait_to_change();
    long count = install(module, plan, probe);
    changer = 0;
    return count;
}

bool stubs_are_installed(const struct module *module, struct memory *memory)
{
    uint8_t found[JUMP_BYTES];
    for (const struct area *area = areas; area < areas + areas_in_use; area++)
        if (area->image_start == module->image.start && area->first_jump &&
            memory_read(memory, (uintptr_t)area->first_jump, found, sizeof found))
            return memcmp(found, area->first_jump_bytes, sizeof found) == 0;
    return false;
}

static bool should_rest(void)
{
    return spool_is_closed() || process->pauses;
}

/* The jumps stay, since their library may be on its way out in another thread. */
static void switch_all(bool is_probed)
{
    for (const struct area *area = areas; area < areas + areas_in_use; area++) {
        uintptr_t start = (uintptr_t)area->code, end = start + area->bytes;
        if (!start || !protect(start, end, READ_AND_RUN | PROT_WRITE))
            continue;
        for (uint32_t i = 0; i < area->stub_count; i++)
            switch_stub(area->code + area->stubs[i], is_probed);
        protect(start, end, READ_AND_RUN);
    }
}

void stubs_rest(void)
{
    if (process_is_confined || !should_rest() || !try_to_change())
        return;
    /* First, so that a thread which resumes either sees this or is seen. */
    may_be_resting = true;
    if (should_rest())
        switch_all(false);
    changer = 0;
}

void stubs_wake(void)
{
    if (!may_be_resting || should_rest())
        return;
    wait_to_change();
    may_be_resting = false;
    switch_all(true);
    changer = 0;
}

void stubs_report_limit(enum patch_outcome limit)
{
    static _Atomic uint32_t reported;
    if (!(atomic_fetch_or(&reported, 1u << limit) & 1u << limit))
        RECORD_FACT(patching, .outcome = limit);
}
