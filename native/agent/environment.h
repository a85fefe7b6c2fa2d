/* Two variables carry the agent into a new program, which never sees them:
 *   LD_PRELOAD=<agent>[:<what the program had>]
 *   CUTAWAY_SPOOL=<exec id, in hex>:<spool> */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct invitation {
    uint32_t exec_id;
    char agent_path[PATH_MAX], spool_path[PATH_MAX];
    /* Beside the spool, the recorder may keep a copy of the agent that every user can read. */
    char spool_folder[PATH_MAX], agent_copy_path[PATH_MAX + NAME_MAX + 1];
};

/* Removes the variables from the environment. Returns NULL outside a recording. */
const struct invitation *environment_take_invitation(void);

void environment_set_invitation(const char *agent_path, const char *spool_path);
const char *environment_spool_path(void);
/* NULL outside a recording, and for an environment that belongs to another one. */
const struct invitation *environment_invitation_for(char *const *environment);

/* The agent's path for a program that this process starts, or NULL if it could not be read. */
const char *environment_reachable_agent(void);

size_t environment_count(char *const *environment);

/* The two entries for a new program, each written to a buffer of the size given beside it. */
size_t environment_preload_size(const char *agent, char *const *environment);
void environment_write_preload(char *entry, const char *agent, char *const *environment);
size_t environment_spool_size(void);
void environment_write_spool(char *entry, uint32_t exec_id);

/* `out` has room for environment_count() + 3 entries. */
void environment_extend(char **out, char *const *environment, char *preload, char *spool_entry);
