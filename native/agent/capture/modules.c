#include "agent/capture/modules.h"

#include "agent/capture/python.h"
#include "base/forgettable.h"
#include "base/text.h"
#include "spool/known.h"
#include "walk/cpython/llvm_code.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum { MOST_LINKS = 1 << 16, SEARCH_INTERVAL = 1 << 26 /* ns */ };
enum slot_state { SLOT_FREE, SLOT_FILLING, SLOT_READY };

/* There is no lock: two threads may note the same module, which does no harm. */
static struct slot {
    _Atomic enum slot_state state;
    struct module module;
} slots[MOST_MODULES];
FORGETTABLE(slots);
static _Atomic size_t slots_in_use;
FORGETTABLE(slots_in_use);

static struct slot *claim_slot(void)
{
    for (size_t i = 0; i < MOST_MODULES; i++) {
        enum slot_state expected = SLOT_FREE;
        if (!atomic_compare_exchange_strong(&slots[i].state, &expected, SLOT_FILLING))
            continue;
        for (size_t used = slots_in_use; used <= i;)
            atomic_compare_exchange_weak(&slots_in_use, &used, i + 1);
        return &slots[i];
    }
    return NULL;
}

/* The loaded object with the highest base at or below an address. dl_iterate_phdr takes a lock, so
 * this reads the list that the loader keeps for debuggers. */
static bool find_link(struct memory *memory, uintptr_t address, struct link_map *best,
                      bool *is_program)
{
    struct link_map link = {.l_next = _r_debug.r_map};
    bool is_found = false;
    for (int i = 0;
         i < MOST_LINKS && memory_read(memory, (uintptr_t)link.l_next, &link, sizeof link); i++)
        if (link.l_addr <= address && (!is_found || link.l_addr > best->l_addr)) {
            *best = link;
            *is_program = i == 0;
            is_found = true;
        }
    return is_found;
}

/* The loader's name for a file can be relative or empty, so ask the kernel first. */
const char *modules_find_path(struct lane *lane, const struct image *image)
{
    if (image->start == getauxval(AT_SYSINFO_EHDR)) /* An old loader gives it no name. */
        return strcpy(lane->scratch->path, "linux-vdso.so.1");
    char link[64], *path = lane->scratch->path, *end = stpcpy(link, "/proc/self/map_files/");
    end = append_hex(end, page_floor(image->start));
    append_hex(stpcpy(end, "-"), page_ceiling(image->first_segment_end));
    long length = SYSCALL(SYS_readlinkat, AT_FDCWD, link, path, PATH_MAX - 1);
    struct link_map loaded = {0};
    bool is_program;
    if (length < 0 && find_link(lane->memory, image->start, &loaded, &is_program) &&
        !memory_string(lane->memory, (uintptr_t)loaded.l_name, path, PATH_MAX))
        length = SYSCALL(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, PATH_MAX - 1);
    if (length > 0)
        path[length] = 0;
    return path;
}

static bool holds(const struct image *image, uintptr_t address)
{
    bool is_in_gap = address >= image->gap_start && address < image->gap_end;
    return address >= image->start && address < image->end && !is_in_gap;
}

static uint32_t identify(struct lane *lane, const struct image *image, const char *path,
                         enum module_role role)
{
    struct stat status = {0};
    bool has_file = SYSCALL(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0;
    struct module_fact fact = {
        .role = role,
        .modified_at = nanoseconds(status.st_mtim),
        .path = string_field(path),
        .build_id = {.bytes = image->build_id, .size = image->build_id_size}};
    char handle[sizeof process_terms->root + PATH_MAX];
    if (process_terms && *process_terms->root) {
        strcpy(stpcpy(handle, process_terms->root), path);
        fact.handle = string_field(handle);
    }
    uint64_t digest = digest_add_field(digest_add_field(FACT_MODULE, fact.path), fact.build_id);
    digest = digest_add(digest_add(digest_add(digest, role), fact.modified_at), status.st_ino);
    /* Files that were deleted, or only ever in memory, may have one name and nothing else alike. */
    struct known_id known = has_file || fact.build_id.size
                                ? known_find(digest)
                                : (struct known_id){.id = spool_new_id()};
    fact.id = known.id;
    if (!known.is_told && write_module_fact(&lane->writer, fact))
        known_mark_told(known);
    return known.id;
}

static _Atomic uint32_t runtimes[16], runtime_count;
FORGETTABLE(runtimes);

static void note_if_runtime(uint32_t id, const char *path)
{
    static const char *const NAMES[] = {"libc.so", "libc-",     "libpthread", "libm.so",
                                        "libm-",   "libstdc++", "libc++",     "libgcc_s",
                                        "ld-",     "[vdso]",    "linux-vdso"};
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (starts_with(name, NAMES[i]))
            runtimes[runtime_count++ % COUNT_OF(runtimes)] = id;
}

bool modules_is_runtime(uint32_t id)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        if (runtimes[i] == id)
            return true;
    return false;
}

static const struct module *note_module(struct lane *lane, uintptr_t address)
{
    struct link_map link = {0};
    struct image image;
    bool is_program = false;
    if (!find_link(lane->memory, address, &link, &is_program))
        return NULL;
    bool is_read = is_program ? image_from_segments(lane->memory, link.l_addr, getauxval(AT_PHDR),
                                                    getauxval(AT_PHNUM), &image)
                              : image_from_header(lane->memory, link.l_addr, &image);
    struct slot *slot = is_read && holds(&image, address) ? claim_slot() : NULL;
    if (!slot)
        return NULL;
    const char *path = modules_find_path(lane, &image);
    enum module_role role = holds(&image, (uintptr_t)note_module) ? ROLE_AGENT
                            : python_adopt(lane, &image, path)    ? ROLE_INTERPRETER
                                                                  : ROLE_LIBRARY;
    slot->module = (struct module){.image = image,
                                   .id = identify(lane, &image, path, role),
                                   .role = role,
                                   .is_greenlet = is_path_of_greenlet(path)};
    /* Go's libraries all export this, and its programs never have the agent. */
    if (image_symbol(lane->memory, &image, "_cgo_topofstack"))
        slot->module.go = go_table_find(lane->memory, &image);
    note_if_runtime(slot->module.id, path);
    slot->state = SLOT_READY;
    return &slot->module;
}

/* Changes when a library comes or goes, at most SEARCH_INTERVAL later; and every few seconds. */
static uint64_t digest_of_links(struct memory *memory)
{
    enum { INTERVALS_ALIKE = 64 };
    static _Atomic uint64_t known_digest, known_at;
    uint64_t interval = now() / SEARCH_INTERVAL;
    if (known_at == interval)
        return known_digest;
    uint64_t digest = interval / INTERVALS_ALIKE;
    struct link_map link = {.l_next = _r_debug.r_map};
    for (int i = 0;
         i < MOST_LINKS && memory_read(memory, (uintptr_t)link.l_next, &link, sizeof link); i++)
        digest = digest_add(digest, (uintptr_t)link.l_ld);
    known_digest = digest;
    known_at = interval;
    return digest;
}

const struct module *modules_find(struct lane *lane, uintptr_t address)
{
    for (size_t i = 0, count = slots_in_use; i < count; i++)
        if (slots[i].state == SLOT_READY && holds(&slots[i].module.image, address))
            return &slots[i].module;

    /* Generated code is in no module. A page of it is searched for again when libraries change. */
    static _Atomic uint64_t recent_misses[4096];
    FORGETTABLE(recent_misses);
    uint64_t page = address / SMALLEST_PAGE, miss = digest_add(page, digest_of_links(lane->memory));
    _Atomic uint64_t *recent = &recent_misses[page % COUNT_OF(recent_misses)];
    const struct module *module = *recent == miss ? NULL : note_module(lane, address);
    if (!module)
        *recent = miss;
    return module;
}

bool modules_is_known_go(uintptr_t address)
{
    for (size_t i = 0, count = slots_in_use; i < count; i++)
        if (slots[i].state == SLOT_READY && holds(&slots[i].module.image, address))
            return slots[i].module.go.start != 0;
    return false;
}

static const struct module *find_for_unwinder(void *lane, uintptr_t address)
{
    const struct module *module = modules_find(lane, address);
    return module && image_has_code_at(&module->image, address) ? module : NULL;
}

static uintptr_t find_llvm_descriptor(void *context)
{
    struct lane *lane = context;
    struct link_map link = {.l_next = _r_debug.r_map};
    uintptr_t found = 0;
    for (int i = 0; !found && i < MOST_LINKS &&
                    memory_read(lane->memory, (uintptr_t)link.l_next, &link, sizeof link);
         i++) {
        struct image image;
        memory_string(lane->memory, (uintptr_t)link.l_name, lane->scratch->path, PATH_MAX);
        if (is_path_of_llvm(lane->scratch->path) &&
            image_from_header(lane->memory, link.l_addr, &image))
            found = llvm_find_descriptor(lane->memory, &image);
    }
    return found;
}

void modules_name_compiled_code(struct lane *lane)
{
    static struct llvm_list list;
    FORGETTABLE(list);
    if (own_python)
        llvm_name_frames(&(struct llvm_walk){.list = &list,
                                             .find_descriptor = find_llvm_descriptor,
                                             .context = lane,
                                             .reader = {own_python, lane->memory},
                                             .writer = &lane->writer},
                         &lane->native);
}

static struct cache unwind_rules;
FORGETTABLE(unwind_rules);
struct address_space own_address_space = {.find_module = find_for_unwinder, .rules = &unwind_rules};

bool modules_forget_unloaded(void)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return false;
    bool is_any_gone = false;
    for (size_t i = 0, count = slots_in_use; i < count; i++) {
        const struct module *module = &slots[i].module;
        struct link_map link = {0};
        bool is_program;
        if (slots[i].state != SLOT_READY ||
            (find_link(lane->memory, module->image.code_start, &link, &is_program) &&
             (uintptr_t)link.l_ld == module->image.dynamic))
            continue;
        if (module->role == ROLE_INTERPRETER)
            python_forget();
        slots[i].state = SLOT_FREE;
        own_address_space.generation++;
        freed_code_count++;
        is_any_gone = true;
    }
    lane_return(lane);
    return is_any_gone;
}
