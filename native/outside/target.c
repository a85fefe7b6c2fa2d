#include "outside/target.h"

#include "base/order.h"
#include "outside/binary.h"
#include "outside/request.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

enum { BLOCK_BYTES = 2048, ARENA_BYTES = 32 << 20, REREAD_INTERVAL = 10000000 };

/* What one walk has read. */
static struct {
    uint64_t walk;
    size_t used;
    struct footprint *footprint;
    struct block {
        uint64_t walk, number;
        const uint8_t *bytes;
        bool is_noted;
    } blocks[1024];
    uint8_t arena[ARENA_BYTES];
} seen;

static const uint8_t *read_anew(const struct target *target, uintptr_t address, size_t size)
{
    uint8_t *bytes = seen.arena + seen.used;
    if (size > ARENA_BYTES - seen.used ||
        pread(target->descriptor, bytes, size, (off_t)address) != (ssize_t)size)
        return NULL;
    finish_reads(); /* A check that its thread has not moved comes after this. */
    seen.used += (size + 7) & -8ul;
    return bytes;
}

static const uint8_t *read_live(const struct target *target, uintptr_t address, size_t size)
{
    uintptr_t number = address / BLOCK_BYTES;
    if (size > BLOCK_BYTES - address % BLOCK_BYTES)
        return read_anew(target, address, size);
    struct block *block = &seen.blocks[mix(number) % COUNT_OF(seen.blocks)];
    if (block->walk != seen.walk || block->number != number)
        *block = (struct block){.walk = seen.walk,
                                .number = number,
                                .bytes = read_anew(target, number * BLOCK_BYTES, BLOCK_BYTES)};
    struct footprint *footprint = seen.footprint;
    if (footprint && block->bytes && !block->is_noted &&
        footprint->count < COUNT_OF(footprint->blocks))
        footprint->blocks[footprint->count++] = number;
    block->is_noted = true;
    return block->bytes ? block->bytes + address % BLOCK_BYTES : NULL;
}

static const void *fetch(struct memory *memory, uintptr_t address, size_t size)
{
    struct target *target = (struct target *)memory;
    const struct stack_copy *copy = target->copy;
    if (copy && address - copy->start < copy->size && size <= copy->size - (address - copy->start))
        return copy->bytes + (address - copy->start);
    if (address < SMALLEST_PAGE)
        return NULL;
    const struct block *block = &seen.blocks[mix(address / BLOCK_BYTES) % COUNT_OF(seen.blocks)];
    bool may_read = !copy,
         is_seen = may_read && block->walk == seen.walk && block->number == address / BLOCK_BYTES;
    for (size_t i = 0; !is_seen && i < target->mapping_count; i++) {
        const struct mapping *mapping = &target->mappings[i];
        const struct image *image = &mapping->module.image;
        const void *bytes = mapping->binary &&
                                    address + mapping->binary->index_size >= image->start &&
                                    address < image->end
                                ? binary_view(mapping->binary, address - image->bias, size)
                                : NULL;
        if (bytes)
            return bytes;
        may_read |= address >= mapping->start && address < mapping->end;
    }
    return may_read ? read_live(target, address, size) : NULL;
}

struct memory *target_begin_walk(struct target *target, const struct stack_copy *copy)
{
    finish_reads(); /* of whatever showed that the thread stands still */
    seen.walk++;
    seen.used = 0;
    seen.footprint = NULL;
    target->copy = copy;
    return &target->memory;
}

void target_read_ahead(struct target *target, struct footprint *footprint)
{
    struct iovec theirs[COUNT_OF(footprint->blocks)];
    struct iovec ours = {seen.arena + seen.used, footprint->count * BLOCK_BYTES};
    for (size_t i = 0; i < footprint->count; i++)
        theirs[i] = (struct iovec){(void *)(footprint->blocks[i] * BLOCK_BYTES), BLOCK_BYTES};
    ssize_t size = process_vm_readv(target->pid, &ours, 1, theirs, footprint->count, 0);
    finish_reads();
    for (ssize_t i = 0; i < size / BLOCK_BYTES; i++, seen.used += BLOCK_BYTES)
        seen.blocks[mix(footprint->blocks[i]) % COUNT_OF(seen.blocks)] = (struct block){
            .walk = seen.walk, .number = footprint->blocks[i], .bytes = seen.arena + seen.used};
    footprint->count = 0;
    seen.footprint = footprint;
}

/* All targets share one cache of rules, each under a generation of its own. */
static void renew_rules(struct target *target)
{
    static struct cache rules;
    static uint16_t last_generation;
    if (!++last_generation)
        memset(&rules, 0, sizeof rules);
    target->space.rules = &rules;
    target->space.generation = last_generation;
}

static void look_for_python(struct target *target, struct mapping *mapping)
{
    struct interpreter python;
    const struct stack_copy *copy = target->copy;
    target->copy = NULL;
    enum discovery discovery =
        interpreter_discover(&target->memory, &mapping->module.image, &python);
    target->copy = copy;
    if (discovery == NOT_PYTHON)
        return;
    write_interpreter_fact(&writer,
                           (struct interpreter_fact){.process = target->process_id,
                                                     .minor = python.minor,
                                                     .is_known = discovery == KNOWN_PYTHON});
    if (discovery == KNOWN_PYTHON) {
        mapping->module.role = ROLE_INTERPRETER;
        target->python = python;
        target->has_python = true;
    }
}

static void examine(struct target *target, struct mapping *mapping)
{
    mapping->is_examined = true;
    struct binary *binary =
        binary_for(target->pid, mapping->start, mapping->end, mapping->inode, mapping->path);
    const Elf64_Phdr *code = NULL;
    for (size_t i = 0; binary && i < binary->segment_count; i++) {
        const Elf64_Phdr *each = &binary->segments[i];
        if (each->p_type == PT_LOAD && each->p_flags & PF_X &&
            page_floor(each->p_offset) <= mapping->offset)
            code = each;
    }
    if (!code)
        return;
    struct module *module = &mapping->module;
    uintptr_t bias = mapping->start - mapping->offset + code->p_offset - code->p_vaddr;
    /* Set first, so that the headers and the notes can be read from the file. */
    mapping->binary = binary;
    module->image = (struct image){.bias = bias, .end = UINTPTR_MAX};
    struct stack_copy headers = {.start = SMALLEST_PAGE,
                                 .size = binary->segment_count * sizeof *code,
                                 .bytes = (const void *)binary->segments};
    const struct stack_copy *copy = target->copy;
    struct image image;
    target->copy = &headers;
    image_from_segments(&target->memory, bias, headers.start, binary->segment_count, &image);
    target->copy = copy;
    image.unwind_index = binary->index ? bias + binary->index_address : image.unwind_index;
    *module = (struct module){.image = image,
                              .id = binary->id,
                              .role = ROLE_LIBRARY,
                              .is_greenlet = is_path_of_greenlet(mapping->path)};
    if (binary->go.start) {
        module->go = (struct go_table){.start = bias + binary->go.start,
                                       .end = bias + binary->go.end,
                                       .text = bias + binary->go.text};
    }
    target->has_go |= binary->is_go;
    if (request.has_agent && strstr(mapping->path, "/cutaway_agent"))
        module->role = ROLE_AGENT;
    else if (!request.is_wide)
        look_for_python(target, mapping);
    if (binary->id)
        return;
    module->id = binary->id = spool_new_id();
    char handle[48];
    snprintf(handle, sizeof handle, "/proc/%d/fd/%d", getpid(), binary->descriptor);
    write_module_fact(&writer, (struct module_fact){.id = module->id,
                                                    .role = module->role,
                                                    .modified_at = binary->modified,
                                                    .path = string_field(mapping->path),
                                                    .build_id = {.bytes = image.build_id,
                                                                 .size = image.build_id_size},
                                                    .handle = string_field(handle)});
}

static struct mapping *mapping_at(struct target *target, uintptr_t address)
{
    for (size_t i = 0; i < target->mapping_count; i++)
        if (address >= target->mappings[i].start && address < target->mappings[i].end)
            return &target->mappings[i];
    return NULL;
}

static const struct module *find_module(void *context, uintptr_t address)
{
    struct target *target = context;
    struct mapping *mapping = mapping_at(target, address);
    if (!mapping && now() - target->maps_read_at > REREAD_INTERVAL) {
        target_read_maps(target);
        mapping = mapping_at(target, address);
    } else if (!mapping) {
        target->may_lack_mappings = true;
    }
    if (mapping && !mapping->is_examined)
        examine(target, mapping);
    return mapping && mapping->binary ? &mapping->module : NULL;
}

static uintptr_t find_llvm_descriptor(void *context)
{
    struct target *target = context;
    uintptr_t found = 0;
    for (size_t i = 0; !found && i < target->mapping_count; i++) {
        struct mapping *mapping = &target->mappings[i];
        if (!is_path_of_llvm(mapping->path))
            continue;
        if (!mapping->is_examined)
            examine(target, mapping);
        found = llvm_find_descriptor(&target->memory, &mapping->module.image);
    }
    return found;
}

void target_name_compiled_code(struct target *target, const struct native_stack *stack)
{
    if (target->has_python)
        llvm_name_frames(
            &(struct llvm_walk){.list = &target->llvm_list,
                                .find_descriptor = find_llvm_descriptor,
                                .context = target,
                                .reader = {&target->python, target_begin_walk(target, NULL)},
                                .writer = &writer},
            stack);
}

void target_add_mapping(struct target *target, struct mapping added)
{
    for (size_t i = target->mapping_count; i-- > 0;) {
        struct mapping *old = &target->mappings[i];
        if (old->end <= added.start || added.end <= old->start)
            continue;
        bool is_same_file = old->inode == added.inode &&
                            (!old->inode || old->start - old->offset == added.start - added.offset);
        if (is_same_file) {
            old->offset -= old->inode && added.start < old->start ? old->start - added.start : 0;
            old->start = added.start < old->start ? added.start : old->start;
            old->end = added.end > old->end ? added.end : old->end;
            return;
        }
        if (old->binary)
            renew_rules(target);
        free(old->path);
        *old = target->mappings[--target->mapping_count];
    }
    struct mapping *grown = realloc(target->mappings, (target->mapping_count + 1) * sizeof added);
    if (grown && (target->mappings = grown, added.path = strdup(added.path)))
        target->mappings[target->mapping_count++] = added;
}

void target_read_maps(struct target *target)
{
    char name[32], *line = NULL, access[5];
    size_t room = 0;
    snprintf(name, sizeof name, "/proc/%d/maps", target->pid);
    FILE *maps = target_is_gone(target) ? NULL : fopen(name, "re");
    while (maps && getline(&line, &room, maps) > 0) {
        struct mapping mapping = {0};
        int path_start = 0;
        line[strcspn(line, "\n")] = 0;
        sscanf(line, "%lx-%lx %4s %lx %*s %lu %n", &mapping.start, &mapping.end, access,
               &mapping.offset, &mapping.inode, &path_start);
        mapping.path = line + path_start;
        if (path_start && access[2] == 'x')
            target_add_mapping(target, mapping);
    }
    free(line);
    if (maps)
        fclose(maps);
    target->maps_read_at = now();
    target->may_lack_mappings = false;
}

bool target_has_events(const struct target *target)
{
    return target->had_events && request.event_count;
}

bool target_is_gone(struct target *target)
{
    return target->has_moved_on || pread(target->descriptor, (char[1]){0}, 1, 0) == 0;
}

/* The kernel's words to a program at its start, which hold addresses in it and on its stack. */
uint64_t digest_of_program(int pid)
{
    char name[32], words[1024];
    snprintf(name, sizeof name, "/proc/%d/auxv", pid);
    int file = open(name, O_RDONLY | O_CLOEXEC);
    ssize_t size = read(file, words, sizeof words);
    close(file);
    return digest_of(words, size > 0 ? (size_t)size : 0);
}

bool target_look_for_exec(struct target *target)
{
    if (!target_has_events(target) && digest_of_program(target->pid) != target->program)
        target->has_moved_on = true;
    return target_is_gone(target);
}

void target_open(struct target *target, int pid, uint32_t process_id, bool has_events)
{
    char name[32];
    snprintf(name, sizeof name, "/proc/%d/mem", pid);
    /* Before its memory is opened, so that an exec between the two is noticed. */
    uint64_t program = has_events && request.stops == STOPS_NEVER ? 0 : digest_of_program(pid);
    *target = (struct target){.memory.fetch = fetch,
                              .program = program,
                              .had_events = has_events,
                              .pid = pid,
                              .descriptor = open(name, O_RDONLY | O_CLOEXEC),
                              .space = {find_module, .tag = process_id % KERNEL_TAG},
                              .process_id = process_id};
    if (target->descriptor < 0 && (errno == EACCES || errno == EPERM) && !request.is_wide)
        notice_once(NOTICE_NO_READING);
    renew_rules(target);
}

void target_close(struct target *target)
{
    close(target->descriptor);
    for (size_t i = 0; i < target->mapping_count; i++)
        free(target->mappings[i].path);
    free(target->mappings);
}
