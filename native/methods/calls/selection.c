/* --include and --exclude. A pattern matches any run of whole parts of a dotted name. */
#include "agent/capture/patterns.h"
#include "base/system.h"
#include "methods/calls/calls.h"
#include "spool/facts.h"

#include <fcntl.h>
#include <sys/stat.h>

bool selection_is_empty(void)
{
    return !settings.patterns[0];
}

bool selection_includes(const char *name)
{
    return patterns_match(settings.patterns, '+', name, true);
}

bool selection_excludes(const char *name)
{
    return patterns_match(settings.patterns, '-', name, false);
}

/* Enough of C++'s mangling to tell namespaces, classes and functions: _ZN3box4growEi is box.grow.
 */
static void append_dotted(char *end, const char *limit, const char *symbol)
{
    if (strncmp(symbol, "_Z", 2) != 0) {
        *end++ = '.';
        end = mempcpy(end, symbol, strnlen(symbol, (size_t)(limit - end)));
    } else {
        for (symbol += 2 + strspn(symbol + 2, "NKL"); *symbol > '0' && *symbol <= '9';) {
            size_t length = 0;
            while (*symbol >= '0' && *symbol <= '9')
                length = length * 10 + (size_t)(*symbol++ - '0');
            if (length >= (size_t)(limit - end) || strnlen(symbol, length) < length)
                break;
            *end++ = '.';
            end = mempcpy(end, symbol, length);
            symbol += length;
        }
    }
    *end = 0;
}

static const char *find_symbol(const char *file, size_t size, uintptr_t address)
{
    const Elf64_Ehdr *header = (const void *)file;
    if (size < sizeof *header || header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) > size)
        return "";
    const Elf64_Shdr *sections = (const void *)(file + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if ((table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM) ||
            table->sh_offset + table->sh_size > size || table->sh_link >= header->e_shnum)
            continue;
        const Elf64_Sym *symbols = (const void *)(file + table->sh_offset);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++) {
            size_t name = sections[table->sh_link].sh_offset + symbols[i].st_name;
            if (symbols[i].st_value == address && ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC &&
                name < size)
                return file + name;
        }
    }
    return "";
}

/* A native function goes by its binary's name and then its own. */
bool selection_wants_native(const char *path, uintptr_t address_in_file)
{
    const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path;
    char name[1024], *end = mempcpy(name, base, strnlen(base, 255));
    *end = 0;
    struct stat status = {0};
    long descriptor = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    SYSCALL(SYS_fstat, descriptor, &status);
    char *file = mapping_or_null(
        SYSCALL(SYS_mmap, 0, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0));
    SYSCALL(SYS_close, descriptor);
    if (file) {
        append_dotted(end, name + sizeof name - 2,
                      find_symbol(file, (size_t)status.st_size, address_in_file));
        SYSCALL(SYS_munmap, file, status.st_size);
    }
    return selection_includes(name) && !selection_excludes(name);
}
