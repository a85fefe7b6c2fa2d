#include "outside/binary.h"

#include "base/system.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

static struct binary *binaries;

static const void *within(const struct binary *binary, uint64_t offset, uint64_t size)
{
    return offset <= binary->size && size <= binary->size - offset ? binary->bytes + offset : NULL;
}

static const void *view(const struct binary *binary, uintptr_t address, size_t size,
                        bool may_be_writable)
{
    uintptr_t offset = address - binary->index_address;
    if (offset < binary->index_size && size <= binary->index_size - offset)
        return (const char *)binary->index + offset;
    for (const Elf64_Phdr *each = binary->segments; each < binary->segments + binary->segment_count;
         each++) {
        offset = address - each->p_vaddr;
        if (each->p_type == PT_LOAD && (may_be_writable || !(each->p_flags & PF_W)) &&
            offset < each->p_filesz && size <= each->p_filesz - offset)
            return within(binary, each->p_offset + offset, size);
    }
    return NULL;
}

const void *binary_view(const struct binary *binary, uintptr_t address, size_t size)
{
    return view(binary, address, size, address >= binary->go.start && address < binary->go.end);
}

struct file_memory {
    struct memory memory;
    const struct binary *binary;
};

static const void *fetch_from_file(struct memory *memory, uintptr_t address, size_t size)
{
    return view(((struct file_memory *)memory)->binary, address, size, true);
}

/* Linkers write out the pointers that the loader will move, so the file has them too. */
static void find_go_table(struct binary *binary)
{
    struct file_memory file = {.memory.fetch = fetch_from_file, .binary = binary};
    struct image image = {.code_end = UINTPTR_MAX};
    for (size_t i = 0; i < binary->segment_count && !binary->go.start; i++) {
        const Elf64_Phdr *segment = &binary->segments[i];
        image.data_start = segment->p_vaddr;
        image.end = segment->p_vaddr + segment->p_filesz;
        if (segment->p_type == PT_LOAD && segment->p_flags & PF_W)
            binary->go = go_table_find(&file.memory, &image);
    }
}

static const Elf64_Shdr *find_section(const struct binary *binary, const char *name)
{
    const Elf64_Ehdr *header = (const void *)binary->bytes;
    const Elf64_Shdr *sections =
        within(binary, header->e_shoff, header->e_shnum * sizeof *sections);
    for (size_t i = 0; sections && header->e_shstrndx < header->e_shnum && i < header->e_shnum;
         i++) {
        const char *found = within(
            binary, sections[header->e_shstrndx].sh_offset + sections[i].sh_name, strlen(name) + 1);
        if (found && memcmp(found, name, strlen(name) + 1) == 0)
            return &sections[i];
    }
    return NULL;
}

static int by_function(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left, b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

/* Takes each entry's address to be 32 bits and relative, as compilers write it. */
static void make_index(struct binary *binary, const Elf64_Shdr *frames, uintptr_t image_start)
{
    enum { HEADER_WORDS = 3, SMALLEST_ENTRY = 16, VERSION_AND_ENCODINGS = 0x3b031b01 };
    size_t room = 4 * HEADER_WORDS + frames->sh_size / SMALLEST_ENTRY * 8 + 8, count = 0;
    if (!within(binary, frames->sh_offset, frames->sh_size) || room >= image_start ||
        !(binary->index = calloc(room, 1)))
        return;
    binary->index_size = room;
    binary->index_address = image_start - room;
    int32_t *pairs = binary->index + HEADER_WORDS, entry[3];
    for (uint64_t at = 0; at + sizeof entry <= frames->sh_size; at += 4ul + (uint32_t)entry[0]) {
        memcpy(entry, binary->bytes + frames->sh_offset + at, sizeof entry);
        if (entry[0] < SMALLEST_ENTRY - 4 || !entry[1])
            continue;
        uintptr_t place = frames->sh_addr + at - binary->index_address;
        pairs[2 * count] = (int32_t)(place + 8 + (uintptr_t)entry[2]);
        pairs[2 * count++ + 1] = (int32_t)place;
    }
    qsort(pairs, count, 2 * sizeof *pairs, by_function);
    binary->index[0] = VERSION_AND_ENCODINGS;
    binary->index[2] = (int32_t)count;
}

static bool parse(struct binary *binary)
{
    const Elf64_Ehdr *header = binary->bytes ? within(binary, 0, sizeof *header) : NULL;
    if (!header || memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 ||
        header->e_ident[EI_CLASS] != ELFCLASS64 ||
        !(binary->segments = within(binary, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr))))
        return false;
    binary->segment_count = header->e_phnum;
    binary->is_go = find_section(binary, ".go.buildinfo") || find_section(binary, ".gopclntab");
    if (binary->is_go)
        find_go_table(binary);
    uintptr_t image_start = 0;
    for (size_t i = header->e_phnum; i-- > 0;)
        if (binary->segments[i].p_type == PT_GNU_EH_FRAME)
            return true;
        else if (binary->segments[i].p_type == PT_LOAD)
            image_start = binary->segments[i].p_vaddr;
    const Elf64_Shdr *frames = find_section(binary, ".eh_frame");
    if (frames)
        make_index(binary, frames, image_start);
    return true;
}

static bool map_file(struct binary *binary, const char *path, bool may_be_another)
{
    struct stat status;
    /* Opening a device or a pipe could have effects. */
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        (may_be_another && status.st_ino != binary->inode))
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    binary->size = (size_t)status.st_size;
    binary->modified = nanoseconds(status.st_mtim);
    binary->bytes =
        mapping_or_null(SYSCALL(SYS_mmap, 0, binary->size, PROT_READ, MAP_PRIVATE, file, 0));
    binary->descriptor = file;
    return binary->bytes != NULL;
}

struct binary *binary_for(int pid, uintptr_t start, uintptr_t end, uint64_t inode, const char *path)
{
    for (struct binary *binary = binaries; binary; binary = binary->next)
        if (binary->inode == inode && strcmp(binary->path, path) == 0)
            return binary;
    struct binary found = {.next = binaries, .inode = inode, .descriptor = -1};
    char by_address[64], by_root[PATH_MAX + 32];
    snprintf(by_address, sizeof by_address, "/proc/%d/map_files/%lx-%lx", pid, start, end);
    snprintf(by_root, sizeof by_root, "/proc/%d/root%s", pid, path);
    if (strcmp(path, "[vdso]") == 0) { /* The kernel gives every process the same one. */
        found.bytes = (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
        found.size = end - start;
    } else if (path[0] == '/' && !map_file(&found, by_address, true) &&
               !map_file(&found, by_root, false)) {
        map_file(&found, path, true);
    }
    struct binary *binary =
        parse(&found) && (found.path = strdup(path)) ? malloc(sizeof found) : NULL;
    if (binary)
        *(binaries = binary) = found;
    else
        close(found.descriptor);
    return binary;
}
