#include "agent/glibc_versions.h"

#include "base/files.h"
#include "base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>

enum { MOST_SECTIONS = 256, MOST_VERSIONS = 256, LONGEST_LINK_CHAIN = 8 };

extern char __ehdr_start[] __attribute__((visibility("hidden")));

/* Fills in the hashes of their names, and returns how many there are. */
static size_t read_defined_versions(long file, uint32_t hashes[static MOST_VERSIONS])
{
    Elf64_Ehdr header;
    Elf64_Shdr section = {0};
    if (!read_at(file, &header, sizeof header, 0) || header.e_machine != ARCH_ELF_MACHINE)
        return 0;
    for (size_t i = 0; section.sh_type != SHT_GNU_verdef; i++)
        if (i == header.e_shnum || i == MOST_SECTIONS ||
            !read_at(file, &section, sizeof section, header.e_shoff + i * sizeof section))
            return 0;
    size_t count = 0;
    Elf64_Verdef version;
    for (uint64_t at = section.sh_offset; count < section.sh_info && count < MOST_VERSIONS &&
                                          read_at(file, &version, sizeof version, at);
         at += version.vd_next)
        hashes[count++] = version.vd_hash;
    return count;
}

static bool contains(const uint32_t *hashes, size_t count, uint32_t hash)
{
    while (count && hashes[count - 1] != hash)
        count--;
    return count;
}

/* The C library defines every version that its loader does. */
static bool defines_needed_versions(long library)
{
    uint32_t defined[MOST_VERSIONS];
    size_t count = read_defined_versions(library, defined);
    const Elf64_Dyn *entry = _DYNAMIC;
    while (entry->d_tag != DT_VERNEED)
        if (entry++->d_tag == DT_NULL)
            return false;
    /* The loader leaves this entry without the bias. */
    for (const char *at = __ehdr_start + entry->d_un.d_ptr;;) {
        const Elf64_Verneed *file = (const void *)at;
        const char *next = at + file->vn_aux;
        for (size_t i = 0; i < file->vn_cnt; i++) {
            const Elf64_Vernaux *version = (const void *)next;
            if (!contains(defined, count, version->vna_hash))
                return false;
            next += version->vna_next;
        }
        if (!file->vn_next)
            return true;
        at += file->vn_next;
    }
}

static char *name_in(char *path)
{
    char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Leaves room after the folder for the C library's name. */
static bool follow_links(char path[static PATH_MAX])
{
    char target[PATH_MAX / 4];
    for (int step = 0; step < LONGEST_LINK_CHAIN && strlen(path) < PATH_MAX / 2; step++) {
        long length = SYSCALL(SYS_readlinkat, AT_FDCWD, path, target, sizeof target - 1);
        if (length <= 0)
            return true;
        target[length] = 0;
        strcpy(*target == '/' ? path : name_in(path), target);
    }
    return false;
}

/* A loader works only with the C library of its own build, which is installed beside it. */
bool glibc_suits_agent(const char *loader)
{
    char path[PATH_MAX];
    if (strlen(loader) >= sizeof path || !follow_links(strcpy(path, loader)))
        return false;
    char *name = name_in(path);
    if (!starts_with(name, "ld-linux") && !starts_with(name, "ld-2."))
        return false;
    strcpy(name, "libc.so.6");
    long library = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (library < 0)
        return false;
    bool suits = defines_needed_versions(library);
    SYSCALL(SYS_close, library);
    return suits;
}
