/* A limit on address space is meant for the program. Under one, the agent keeps to a small part;
 * under a tight one, it is not loaded at all. */
#pragma once

#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* Sets what the agent may map by the limits that are in force. */
void limits_obey(void);

/* Whether a program that is started now has room for the agent. */
bool limits_leave_room(void);

/* Before an exec: the new program gets the limits that were asked for, and no more. */
void limits_take_back_extra(void);

bool limits_concern_agent(int resource);
/* prlimit, as the program calls it. */
int limits_change(pid_t pid, enum __rlimit_resource resource, const struct rlimit *asked,
                  struct rlimit *previous);
/* Turns a limit that the kernel told into the one that the program set. */
void limits_hide_extra(int resource, struct rlimit *real);
