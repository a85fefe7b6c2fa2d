/* How a new program comes by the spool, which only its owner can open.
 *
 * One that cannot, because it runs as another user or the file was deleted, is handed a descriptor
 * by the recorder (src/cutaway/recorder/doorkeeper.py). The process that starts it vouches for it
 * first, with a password from the spool, so no secret passes through an environment. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a program that this process is about to start will get the spool. */
bool door_expect_program(const char *spool_path);

/* Tells of a program that the agent cannot enter, and waits until the recorder is ready to sample
 * it from outside. `task` is the thread that execs, or the child that was spawned. */
enum arrival_stage { BEFORE_EXEC, EXEC_FAILED, BEFORE_SPAWN, SPAWNED };
void door_announce_guest(const char *spool_path, enum arrival_stage stage, uint32_t exec_id,
                         int task);

/* A descriptor, or a negative number. */
long door_open_spool(const char *spool_path);

/* To the recorder's abstract socket that has the spool's own name and a suffix. Likewise. */
long door_connect(const char *spool_path, const char *suffix, int type, int patience_seconds);
