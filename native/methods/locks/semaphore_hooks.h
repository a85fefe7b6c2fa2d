#pragma once

/* Before the channels open. */
void semaphores_learn_layout(void);
