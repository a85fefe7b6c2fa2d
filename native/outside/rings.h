/* The buffers in which the kernel delivers samples, and news of processes and their code. */
#pragma once

/* Deals with everything that is waiting, in order of time. */
void rings_drain(void);
/* Disables every event, and deals with what they have delivered. */
void rings_stop_events(void);
void rings_finish(void);
