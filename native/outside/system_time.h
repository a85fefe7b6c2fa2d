/* Where the kernel may not be sampled, perf events miss every system call. Once that is much of a
 * Python program's time, stops take over from them, for the rest of the recording. */
#pragma once

/* Call it after the clocks have been recorded. */
void turn_to_stops_if_much_is_missed(void);
