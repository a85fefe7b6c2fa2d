#include "walk/cpython/llvm_code.h"

#include "base/forgettable.h"
#include "base/hash.h"
#include "base/text.h"
#include "walk/cpython/generated.h"

#include <elf.h>

enum { MOST_OBJECTS = 1 << 14, LARGEST_DATA = 16 << 20, LARGEST_TABLE = 4 << 20 };
enum { LONGEST_MODULE = 200, SEARCH_INTERVAL = 250000000 /* ns */ };

/* These two are laid down by gdb's manual, under "JIT Compilation Interface". */
struct descriptor {
    uint32_t version, last_action;
    uintptr_t last_changed, newest;
};

struct entry {
    uintptr_t older, newer, file, size;
};

/* The functions that have their fact, as frames, which tell processes apart. */
static struct {
    _Atomic uint64_t start, size;
} told[1024];
FORGETTABLE(told);
static _Atomic size_t told_count;
FORGETTABLE(told_count);

/* An object file. Its sections have the addresses at which they were loaded. */
struct object {
    struct memory *memory;
    uintptr_t file;
    Elf64_Ehdr header;
    const char *symbols, *names;
    size_t symbol_count, names_size;
};

static bool open_object(struct memory *memory, uintptr_t file, struct object *object)
{
    *object = (struct object){.memory = memory, .file = file};
    return memory_read(memory, file, &object->header, sizeof object->header) &&
           memcmp(object->header.e_ident, ELFMAG, SELFMAG) == 0 && object->header.e_type == ET_REL;
}

static Elf64_Shdr section_of(const struct object *object, size_t index)
{
    Elf64_Shdr section = {0};
    if (index < object->header.e_shnum)
        memory_read(object->memory, object->file + object->header.e_shoff + index * sizeof section,
                    &section, sizeof section);
    return section;
}

static const char *content_of(const struct object *object, Elf64_Shdr section)
{
    return section.sh_size && section.sh_size <= LARGEST_TABLE
               ? memory_view(object->memory, object->file + section.sh_offset, section.sh_size)
               : NULL;
}

static void read_symbols(struct object *object)
{
    for (size_t i = 0; i < object->header.e_shnum; i++) {
        Elf64_Shdr symbols = section_of(object, i);
        if (symbols.sh_type != SHT_SYMTAB)
            continue;
        Elf64_Shdr names = section_of(object, symbols.sh_link);
        object->symbols = content_of(object, symbols);
        object->names = content_of(object, names);
        object->names_size = names.sh_size;
        bool is_whole = object->symbols && object->names && !object->names[names.sh_size - 1];
        object->symbol_count = is_whole ? symbols.sh_size / sizeof(Elf64_Sym) : 0;
        return;
    }
}

/* Returns its name. */
static const char *symbol_of(const struct object *object, size_t index, Elf64_Sym *symbol)
{
    memcpy(symbol, object->symbols + index * sizeof *symbol, sizeof *symbol);
    return symbol->st_name < object->names_size ? object->names + symbol->st_name : "";
}

static bool is_descriptor(struct memory *memory, uintptr_t address)
{
    struct descriptor descriptor;
    struct entry entry;
    struct object object;
    return memory_read(memory, address, &descriptor, sizeof descriptor) &&
           memory_read(memory, descriptor.newest, &entry, sizeof entry) && !entry.newer &&
           open_object(memory, entry.file, &object);
}

/* Its symbol is not exported, so it is known by its content. */
uintptr_t llvm_find_descriptor(struct memory *memory, const struct image *image)
{
    enum { VERSION = 1, LAST_OF_ACTIONS = 2 };
    uintptr_t start = image->data_start - image->data_start % SMALLEST_PAGE;
    for (uintptr_t page = start; page < image->end && page - start < LARGEST_DATA;
         page += SMALLEST_PAGE) {
        const char *bytes = memory_view(memory, page, SMALLEST_PAGE);
        for (size_t at = 0; bytes && at < SMALLEST_PAGE; at += sizeof(uintptr_t)) {
            struct descriptor start_of;
            memcpy(&start_of, bytes + at, offsetof(struct descriptor, last_changed));
            if (start_of.version == VERSION && start_of.last_action &&
                start_of.last_action <= LAST_OF_ACTIONS && is_descriptor(memory, page + at))
                return page + at;
        }
    }
    return 0;
}

/* A function's name, and its place in memory. NULL if the object has none at that address. */
static const char *function_at(struct object *object, uintptr_t address, Elf64_Sym *symbol)
{
    for (size_t index = 0; index < object->header.e_shnum; index++) {
        Elf64_Shdr code = section_of(object, index);
        if (!(code.sh_flags & SHF_EXECINSTR) || address - code.sh_addr >= code.sh_size)
            continue;
        read_symbols(object);
        for (size_t i = 0; i < object->symbol_count; i++) {
            const char *name = symbol_of(object, i, symbol);
            symbol->st_value += code.sh_addr;
            if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx == index &&
                address - symbol->st_value < symbol->st_size)
                return name;
        }
    }
    return NULL;
}

/* numba lifts a parallel loop or an array expression out into a function of this module. */
static const char LIFTED[] = "13_3cdynamic_3e", OF_WRAPPER[] = "_ZN7cpython";
static const char OF_VARIABLE[] = "_ZN08NumbaEnv";

/* What the object was compiled for, if it also has or uses the lifted function. */
static const char *user_of(const struct object *object, const char *lifted)
{
    const char *own = NULL;
    bool is_user = false;
    for (size_t i = 0; i < object->symbol_count; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_of(object, i, &symbol), *inner = strstr(name, LIFTED);
        is_user |= inner && strcmp(inner, lifted) == 0;
        if (!own && !inner && symbol.st_info == ELF64_ST_INFO(STB_GLOBAL, STT_FUNC) &&
            symbol.st_shndx != SHN_UNDEF && starts_with(name, "_ZN"))
            own = name;
    }
    return is_user ? own : NULL;
}

/* Its callers have a copy too, but are compiled after the function that it was lifted from. */
static const char *origin_of(struct memory *memory, uintptr_t newest, const char *lifted)
{
    const char *oldest = "";
    struct entry entry = {.older = newest};
    for (int i = 0; i < MOST_OBJECTS && memory_read(memory, entry.older, &entry, sizeof entry);
         i++) {
        struct object object;
        if (open_object(memory, entry.file, &object))
            read_symbols(&object);
        const char *user = user_of(&object, lifted);
        oldest = user ? user : oldest;
    }
    return oldest;
}

/* Python calls a jitclass's method through a lifted function, which has it inlined. The object has
 * a variable for each function that went into it, so with only one of the user's, that is it. */
static const char *method_in(const struct object *object)
{
    const char *method = "";
    for (size_t i = 0; i < object->symbol_count; i++) {
        Elf64_Sym symbol;
        const char *name = symbol_of(object, i, &symbol);
        if (!starts_with(name, OF_VARIABLE) || strstr(name, LIFTED) ||
            starts_with(name + strlen(OF_VARIABLE), "5numba"))
            continue;
        if (*method)
            return "";
        method = name;
    }
    return method;
}

/* A name begins with the parts of its module's, each after its length. Which of them are the
 * module's, only sys.modules can tell. */
static void find_module(struct python_reader reader, const char *name,
                        struct compiled_function_fact *fact)
{
    char module[LONGEST_MODULE], *end = module;
    const char *at = strstr(name, "_ZN");
    if (!at)
        return;
    at += starts_with(at, OF_WRAPPER)    ? strlen(OF_WRAPPER)
          : starts_with(at, OF_VARIABLE) ? strlen(OF_VARIABLE)
                                         : strlen("_ZN");
    for (uint64_t parts = 1;; parts++) {
        size_t length = 0;
        while (*at >= '0' && *at <= '9' && length < sizeof module)
            length = 10 * length + (size_t)(*at++ - '0');
        if (!length || length >= (size_t)(module + sizeof module - end) ||
            strnlen(at, length) < length || at[length] < '0' || at[length] > '9')
            return;
        end = mempcpy(end, at, length);
        at += length;
        struct text file = generated_file_of_module(
            reader, (struct text){.characters = {module, (size_t)(end - module)}, .width = 1});
        if (file.characters.bytes) {
            fact->file = file;
            fact->module_parts = parts;
        }
        *end++ = '.';
    }
}

static bool tell_of(const struct llvm_walk *walk, uintptr_t newest, uint64_t frame)
{
    struct memory *memory = walk->reader.memory;
    uintptr_t address = frame % (1ul << SPACE_TAG_SHIFT);
    struct entry entry = {.older = newest};
    for (int i = 0; i < MOST_OBJECTS && memory_read(memory, entry.older, &entry, sizeof entry);
         i++) {
        struct object object;
        Elf64_Sym symbol;
        const char *name = open_object(memory, entry.file, &object)
                               ? function_at(&object, address, &symbol)
                               : NULL;
        if (!name)
            continue;
        const char *lifted = strstr(name, LIFTED);
        const char *origin = "";
        if (lifted && starts_with(lifted + strlen(LIFTED), "6method"))
            origin = method_in(&object);
        else if (lifted)
            origin = origin_of(memory, newest, lifted);
        struct compiled_function_fact fact = {.start = frame - (address - symbol.st_value),
                                              .size = symbol.st_size,
                                              .symbol = string_field(name),
                                              .lifted_from = string_field(origin)};
        find_module(walk->reader, lifted ? origin : name, &fact);
        if (write_compiled_function_fact(walk->writer, fact)) {
            size_t slot = told_count++ % COUNT_OF(told);
            told[slot].size = 0;
            told[slot].start = fact.start;
            told[slot].size = fact.size;
        }
        return true;
    }
    return false;
}

static bool is_told(uint64_t frame)
{
    for (size_t i = 0, count = told_count; i < count && i < COUNT_OF(told); i++)
        if (frame - told[i].start < told[i].size)
            return true;
    return false;
}

static void name_frame(const struct llvm_walk *walk, uint64_t frame)
{
    struct llvm_list *list = walk->list;
    if (!list->descriptor && now() - list->searched_at > SEARCH_INTERVAL) {
        list->searched_at = now();
        uintptr_t found = walk->find_descriptor(walk->context);
        if (found)
            list->descriptor = found;
    }
    if (!list->descriptor)
        return;
    /* Another compiler's code is looked for again only once the list has grown. */
    static _Atomic uint64_t misses[1024];
    FORGETTABLE(misses);
    uintptr_t newest =
        memory_word(walk->reader.memory, list->descriptor + offsetof(struct descriptor, newest));
    uint64_t miss = digest_add(mix(frame), newest);
    if (misses[miss % COUNT_OF(misses)] != miss && !tell_of(walk, newest, frame))
        misses[miss % COUNT_OF(misses)] = miss;
}

void llvm_name_frames(const struct llvm_walk *walk, const struct native_stack *stack)
{
    struct memory *memory = walk->reader.memory;
    for (const struct native_frame *each = stack->frames; each < stack->frames + stack->count;
         each++) {
        if (kind_of_frame(each->frame) != FRAME_ADDRESS || each->role == ROLE_INTERPRETER ||
            each->frame >> SPACE_TAG_SHIFT == KERNEL_TAG || is_told(each->frame))
            continue;
        bool was_trusting = memory->trusting;
        memory->trusting = false;
        name_frame(walk, each->frame);
        memory->trusting = was_trusting;
    }
}
