/* Nothing here calls getenv or setenv: bash has its own, and a vfork child may not allocate. */
#include "hooks/environment.h"

#include "base/system.h"
#include "base/text.h"

#include <stdlib.h>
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
}

const struct invitation *environment_invitation_for(char *const *environment)
{
    return invitation.spool_path[0] && !find_entry(environment, SPOOL) ? &invitation : NULL;
}

size_t environment_preload_size(char *const *environment)
{
    char *const *preload = find_entry(environment, PRELOAD);
    return sizeof PRELOAD + strlen(invitation.agent_path) + (preload ? strlen(*preload) : 0);
}

void environment_write_preload(char *entry, char *const *environment)
{
    char *const *preload = find_entry(environment, PRELOAD);
    char *end = stpcpy(stpcpy(entry, PRELOAD), invitation.agent_path);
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
