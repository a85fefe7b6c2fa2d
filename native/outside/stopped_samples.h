/* Where perf events are denied: samples of running threads, each taken in a short stop. */
#pragma once

/* Once in each period. */
void stopped_samples_take(void);
