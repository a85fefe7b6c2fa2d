#include "walk/unwind/image.h"

#include <elf.h>

static size_t padded(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

static void find_build_id(struct memory *memory, const Elf64_Phdr *segment, struct image *image)
{
    size_t alignment = segment->p_align == 8 ? 8 : 4;
    uintptr_t at = image->bias + segment->p_vaddr, end = at + segment->p_memsz;
    Elf64_Nhdr note;
    while (at + sizeof note <= end && memory_read(memory, at, &note, sizeof note)) {
        uintptr_t content = at + padded(sizeof note + note.n_namesz, alignment);
        char owner[4];
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= sizeof image->build_id &&
            memory_read(memory, at + sizeof note, owner, 4) && memcmp(owner, "GNU", 4) == 0 &&
            memory_read(memory, content, image->build_id, note.n_descsz))
            image->build_id_size = (uint8_t)note.n_descsz;
        at = content + padded(note.n_descsz, alignment);
    }
}

bool image_from_segments(struct memory *memory, uintptr_t bias, uintptr_t segments, size_t count,
                         struct image *image)
{
    *image = (struct image){.bias = bias};
    for (size_t i = 0; i < count; i++) {
        Elf64_Phdr segment;
        if (!memory_read(memory, segments + i * sizeof segment, &segment, sizeof segment))
            return false;
        uintptr_t start = bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && !image->start) {
            image->start = start;
            image->first_segment_end = start + segment.p_filesz;
        }
        if (segment.p_type == PT_LOAD && image->end &&
            start > image->end + (image->gap_end - image->gap_start)) {
            image->gap_start = image->end;
            image->gap_end = start;
        }
        if (segment.p_type == PT_LOAD)
            image->end = start + segment.p_memsz;
        uintptr_t writable = segment.p_type == PT_GNU_RELRO ? start + segment.p_memsz : start;
        if ((segment.p_type == PT_GNU_RELRO || segment.p_type == PT_LOAD) &&
            writable > image->data_start)
            image->data_start = writable;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X) {
            image->code_start = image->code_start ? image->code_start : start;
            image->code_end = start + segment.p_memsz;
        } else if (segment.p_type == PT_GNU_EH_FRAME) {
            image->unwind_index = start;
        } else if (segment.p_type == PT_DYNAMIC) {
            image->dynamic = start;
        } else if (segment.p_type == PT_NOTE) {
            find_build_id(memory, &segment, image);
        }
    }
    return image->start != 0;
}

bool image_from_header(struct memory *memory, uintptr_t bias, struct image *image)
{
    Elf64_Ehdr header;
    return memory_read(memory, bias, &header, sizeof header) &&
           memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
           image_from_segments(memory, bias, bias + header.e_phoff, header.e_phnum, image);
}

uintptr_t image_dynamic_table(struct memory *memory, const struct image *image, int64_t tag)
{
    Elf64_Dyn entry;
    for (uintptr_t at = image->dynamic;
         memory_read(memory, at, &entry, sizeof entry) && entry.d_tag != DT_NULL;
         at += sizeof entry)
        if (entry.d_tag == tag) /* The loader adds the bias, unless the section is read-only. */
            return entry.d_un.d_ptr + (entry.d_un.d_ptr < image->bias ? image->bias : 0);
    return 0;
}

struct lookup {
    struct memory *memory;
    const struct image *image;
    uintptr_t symbols, names, versions;
    const char *name;
    bool wants_outdated;
};

static uintptr_t entry_if_named(const struct lookup *lookup, uint32_t index)
{
    Elf64_Sym symbol;
    size_t size = strlen(lookup->name) + 1;
    if (!memory_read(lookup->memory, lookup->symbols + index * sizeof symbol, &symbol,
                     sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF)
        return 0;
    enum { OUTDATED = 0x80 };
    bool is_outdated = lookup->versions &&
                       memory_byte(lookup->memory, lookup->versions + 2 * index + 1) & OUTDATED;
    if (is_outdated != lookup->wants_outdated)
        return 0;
    const char *name = memory_view(lookup->memory, lookup->names + symbol.st_name, size);
    return name && memcmp(name, lookup->name, size) == 0 ? lookup->symbols + index * sizeof symbol
                                                         : 0;
}

enum { LONGEST_CHAIN = 1024 };

static uintptr_t search_gnu_hash(const struct lookup *lookup, uintptr_t table)
{
    struct {
        uint32_t bucket_count, first_symbol, bloom_words, bloom_shift;
    } header;
    if (!memory_read(lookup->memory, table, &header, sizeof header) || !header.bucket_count)
        return 0;
    uint32_t hash = 5381;
    for (const char *letter = lookup->name; *letter; letter++)
        hash = hash * 33 + (uint8_t)*letter;
    uintptr_t buckets = table + sizeof header + header.bloom_words * sizeof(uint64_t);
    uintptr_t chains = buckets + 4ul * header.bucket_count - 4ul * header.first_symbol;
    uint32_t index = memory_u32(lookup->memory, buckets + 4ul * (hash % header.bucket_count));
    for (int step = 0; index && step < LONGEST_CHAIN; step++, index++) {
        uint32_t link = memory_u32(lookup->memory, chains + 4ul * index);
        uintptr_t address = (link | 1) == (hash | 1) ? entry_if_named(lookup, index) : 0;
        if (address || link & 1)
            return address;
    }
    return 0;
}

static uintptr_t search_sysv_hash(const struct lookup *lookup, uintptr_t table)
{
    uint32_t bucket_count = memory_u32(lookup->memory, table), hash = 0;
    if (!bucket_count)
        return 0;
    for (const char *letter = lookup->name; *letter; letter++) {
        hash = (hash << 4) + (uint8_t)*letter;
        hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
    }
    uintptr_t buckets = table + 8, chains = buckets + 4ul * bucket_count, address = 0;
    uint32_t index = memory_u32(lookup->memory, buckets + 4ul * (hash % bucket_count));
    for (int step = 0; index && !address && step < LONGEST_CHAIN; step++) {
        address = entry_if_named(lookup, index);
        index = memory_u32(lookup->memory, chains + 4ul * index);
    }
    return address;
}

static uintptr_t search(struct memory *memory, const struct image *image, const char *name,
                        bool wants_outdated)
{
    struct lookup lookup = {.memory = memory,
                            .image = image,
                            .symbols = image_dynamic_table(memory, image, DT_SYMTAB),
                            .names = image_dynamic_table(memory, image, DT_STRTAB),
                            .versions = image_dynamic_table(memory, image, DT_VERSYM),
                            .name = name,
                            .wants_outdated = wants_outdated};
    uintptr_t table = image_dynamic_table(memory, image, DT_GNU_HASH);
    return table ? search_gnu_hash(&lookup, table)
                 : search_sysv_hash(&lookup, image_dynamic_table(memory, image, DT_HASH));
}

static uintptr_t address_in(struct memory *memory, const struct image *image, uintptr_t entry)
{
    return entry ? image->bias + memory_word(memory, entry + offsetof(Elf64_Sym, st_value)) : 0;
}

uintptr_t image_symbol_entry(struct memory *memory, const struct image *image, const char *name)
{
    return search(memory, image, name, false);
}

uintptr_t image_symbol(struct memory *memory, const struct image *image, const char *name)
{
    return address_in(memory, image, search(memory, image, name, false));
}

uintptr_t image_outdated_symbol(struct memory *memory, const struct image *image, const char *name)
{
    return address_in(memory, image, search(memory, image, name, true));
}
