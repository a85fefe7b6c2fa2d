/* Nothing here calls getenv or setenv: bash has its own, and a vfork child may not allocate. */
#include "agent/environment.h"

#include "base/text.h"
#include "spool/facts.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static const char PRELOAD[] = "LD_PRELOAD=", SPOOL[] = "CUTAWAY_SPOOL=";

static struct invitation invitation;

/* The last one, as the loader takes it. */
static char *const *find_entry(char *const *environment, const char *prefix)
{
    char *const *found = NULL;
    for (; environment && *environment; environment++)
        if (starts_with(*environment, prefix))
            found = environment;
    return found;
}

size_t environment_count(char *const *environment)
{
    size_t count = 0;
    while (environment && environment[count])
        count++;
    return count;
}

static void find_agent_copy(void)
{
    const char *spool_name = strrchr(invitation.spool_path, '/');
    const char *agent_name = strrchr(invitation.agent_path, '/');
    if (!spool_name || !agent_name || strlen(agent_name) > NAME_MAX)
        return;
    size_t length = (size_t)(spool_name - invitation.spool_path);
    *(char *)mempcpy(invitation.spool_folder, invitation.spool_path, length) = 0;
    strcpy(stpcpy(invitation.agent_copy_path, invitation.spool_folder), agent_name);
}

static bool is_readable(const char *path)
{
    return SYSCALL(SYS_faccessat, AT_FDCWD, path, R_OK) == 0;
}

const char *environment_reachable_agent(void)
{
    const char *installed = invitation.agent_path, *copy = invitation.agent_copy_path;
    if (strcmp(installed, copy) != 0 && is_readable(installed))
        return installed;
    /* If the folder was deleted, another user may have made one of the same name. */
    struct stat folder;
    bool is_recorders = SYSCALL(SYS_newfstatat, AT_FDCWD, invitation.spool_folder, &folder,
                                AT_SYMLINK_NOFOLLOW) == 0 &&
                        folder.st_uid == settings.owner;
    return is_recorders && is_readable(copy) ? copy : NULL;
}

const struct invitation *environment_take_invitation(void)
{
    char *const *spool_entry = find_entry(environ, SPOOL), *const *preload =
                                                               find_entry(environ, PRELOAD);
    if (!spool_entry || !preload)
        return NULL;
    char *spool_path, *agent = *preload + strlen(PRELOAD), *others = strchrnul(agent, ':');
    invitation.exec_id = (uint32_t)strtoul(*spool_entry + strlen(SPOOL), &spool_path, 16);
    if (*spool_path++ != ':' || strlen(spool_path) >= PATH_MAX || others - agent >= PATH_MAX)
        return NULL;
    /* A copy, because some runtimes find the auxiliary vector behind the original. */
    size_t array_bytes = environment_count(environ) * sizeof(char *);
    char **cleaned = allocate_pages(array_bytes + strlen(*preload) + 1), **end = cleaned;
    if (!cleaned)
        return NULL;
    strcpy(invitation.spool_path, spool_path);
    memcpy(invitation.agent_path, agent, (size_t)(others - agent));
    find_agent_copy();
    for (char **entry = environ; *entry; entry++)
        if (entry == preload && *others) {
            *end = (char *)cleaned + array_bytes;
            strcpy(stpcpy(*end++, PRELOAD), others + 1);
        } else if (entry != preload && entry != spool_entry) {
            *end++ = *entry;
        }
    environ = cleaned;
    return &invitation;
}

void environment_set_invitation(const char *agent_path, const char *spool_path)
{
    strncpy(invitation.agent_path, agent_path, PATH_MAX - 1);
    strncpy(invitation.spool_path, spool_path, PATH_MAX - 1);
    find_agent_copy();
}

const char *environment_spool_path(void)
{
    return invitation.spool_path;
}

const struct invitation *environment_invitation_for(char *const *environment)
{
    return invitation.spool_path[0] && !find_entry(environment, SPOOL) ? &invitation : NULL;
}

size_t environment_preload_size(const char *agent, char *const *environment)
{
    char *const *preload = find_entry(environment, PRELOAD);
    return sizeof PRELOAD + strlen(agent) + (preload ? strlen(*preload) : 0);
}

void environment_write_preload(char *entry, const char *agent, char *const *environment)
{
    char *const *preload = find_entry(environment, PRELOAD);
    char *end = stpcpy(stpcpy(entry, PRELOAD), agent);
    if (preload)
        strcpy(stpcpy(end, ":"), *preload + strlen(PRELOAD));
}

size_t environment_spool_size(void)
{
    return sizeof SPOOL + sizeof "ffffffff:" + strlen(invitation.spool_path);
}

void environment_write_spool(char *entry, uint32_t exec_id)
{
    strcpy(stpcpy(append_hex(stpcpy(entry, SPOOL), exec_id), ":"), invitation.spool_path);
}

void environment_extend(char **out, char *const *environment, char *preload, char *spool_entry)
{
    char *const *replaced = find_entry(environment, PRELOAD);
    for (; environment && *environment; environment++)
        *out++ = environment == replaced ? preload : *environment;
    if (!replaced)
        *out++ = preload;
    *out++ = spool_entry;
    *out = NULL;
}
