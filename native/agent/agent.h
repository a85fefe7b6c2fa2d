/* The agent's life in a process. */
#pragma once

#include "agent/capture/thread.h"

/* Joins the recording. Hooks on the ways to start something call it first, because other
 * libraries' constructors run before the agent's. */
void agent_start(void);

void agent_end(void);

/* Follows the child of a fork. */
void agent_start_forked(void);

/* What is done once in a process's life. */
bool agent_prepare(void);

/* Gives the process a place in the recording. The arguments are as for process_begin. */
void agent_begin_process(uint32_t exec_id, char *const *arguments);

/* Follows the calling thread, until it ends. The second leaves its signals and probes alone. */
void agent_enter_thread(struct thread *thread);
void agent_note_thread(struct thread *thread);
struct thread *agent_as_main_thread(struct thread *thread);
extern THREAD_LOCAL bool agent_has_left_thread;

/* Stops all work in this process and its descendants for good. */
void agent_stand_down(void);
/* Before glibc 2.34 this takes libpthread, which the agent does not bring along: libraries that
 * find it loaded begin to lock. So it is tried again when the first thread is made. */
bool agent_watch_thread_ends(void);
