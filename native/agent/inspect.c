#include "agent/inspect.h"

#include "agent/glibc_versions.h"
#include "agent/limits.h"
#include "base/files.h"
#include "base/text.h"

#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DEEPEST_SCRIPT = 4, SCRIPT_LINE_BYTES = 256 };

static struct stat own_loader;

/* Noted early: the path may lead elsewhere after a chroot. */
__attribute__((constructor)) static void find_own_loader(void)
{
    for (const struct link_map *link = _r_debug.r_map; link; link = link->l_next)
        if (link->l_addr == _r_debug.r_ldbase)
            SYSCALL(SYS_newfstatat, AT_FDCWD, link->l_name, &own_loader, 0);
}

static bool can_load_agent(const char *path, const struct stat *loader)
{
    if (!own_loader.st_ino)
        find_own_loader();
    return (loader->st_ino == own_loader.st_ino && loader->st_dev == own_loader.st_dev) ||
           glibc_suits_agent(path);
}

static bool names_suitable_loader(long file, const Elf64_Phdr *segment)
{
    char path[SCRIPT_LINE_BYTES] = "";
    struct stat loader;
    return segment->p_filesz < sizeof path &&
           read_at(file, path, segment->p_filesz, segment->p_offset) &&
           SYSCALL(SYS_newfstatat, AT_FDCWD, path, &loader, 0) == 0 &&
           can_load_agent(path, &loader);
}

/* Go's runtime takes over signals and threads behind the C library's back. */
static bool has_go_note(long file, const Elf64_Phdr *segment)
{
    struct {
        Elf64_Nhdr header;
        char owner[4];
    } note;
    for (uint64_t at = 0; at < segment->p_filesz && at < SMALLEST_PAGE &&
                          read_at(file, &note, sizeof note, segment->p_offset + at);
         at += sizeof note.header + (note.header.n_namesz + 3ul) / 4 * 4 +
               (note.header.n_descsz + 3ul) / 4 * 4)
        if (memcmp(note.owner, "Go\0", 4) == 0)
            return true;
    return false;
}

static enum verdict inspect_binary(long file, const char *path, const struct stat *status)
{
    Elf64_Ehdr header;
    if (!read_at(file, &header, sizeof header, 0) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != ARCH_ELF_MACHINE)
        return VERDICT_FOREIGN;
    long user = SYSCALL(SYS_getuid), group = SYSCALL(SYS_getgid);
    if ((status->st_mode & S_ISUID ? status->st_uid : SYSCALL(SYS_geteuid)) != user ||
        (status->st_mode & S_ISGID ? status->st_gid : SYSCALL(SYS_getegid)) != group ||
        (user != 0 && SYSCALL(SYS_fgetxattr, file, "security.capability", 0, 0) > 0))
        return VERDICT_PRIVILEGED;
    enum verdict verdict = VERDICT_STATIC;
    Elf64_Phdr segment;
    for (size_t i = 0; i < header.e_phnum &&
                       read_at(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment);
         i++)
        if (segment.p_type == PT_INTERP)
            verdict = names_suitable_loader(file, &segment) ? VERDICT_FOLLOWED : VERDICT_FOREIGN;
        else if (segment.p_type == PT_NOTE && has_go_note(file, &segment))
            return VERDICT_GO;
    /* A loader may be run by itself. */
    return verdict == VERDICT_STATIC && can_load_agent(path, status) ? VERDICT_FOLLOWED : verdict;
}

static enum verdict inspect(int directory, const char *path, int depth)
{
    struct stat status;
    if (SYSCALL(SYS_newfstatat, directory, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return VERDICT_MISSING;
    long file = SYSCALL(SYS_openat, directory, path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return VERDICT_UNREADABLE;
    char start[SCRIPT_LINE_BYTES + 1] = "";
    read_at(file, start, SCRIPT_LINE_BYTES, 0);
    bool is_binary = starts_with(start, ELFMAG);
    enum verdict verdict = is_binary ? inspect_binary(file, path, &status) : VERDICT_FOREIGN;
    SYSCALL(SYS_close, file);
    if (is_binary || depth == DEEPEST_SCRIPT)
        return verdict;
    if (!starts_with(start, "#!")) /* The kernel refuses it, and execvp then tries the shell. */
        return inspect(AT_FDCWD, "/bin/sh", depth + 1);
    char *interpreter = start + 2 + strspn(start + 2, " \t");
    interpreter[strcspn(interpreter, " \t\n")] = 0;
    return inspect(AT_FDCWD, interpreter, depth + 1);
}

enum verdict inspect_program(int directory, const char *path)
{
    enum verdict verdict = inspect(directory, path, 0);
    return verdict == VERDICT_FOLLOWED && !limits_leave_room() ? VERDICT_NO_ROOM : verdict;
}

int cutaway_inspect_program(const char *path)
{
    return (int)inspect_program(AT_FDCWD, path);
}
