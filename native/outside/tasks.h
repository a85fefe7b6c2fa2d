/* Samples the suspended tasks of asyncio, in processes that have no agent to tell of them. */
#pragma once

void tasks_poll(void);
