/* Records what keeps the live memory alive. All of these do nothing where they cannot work. */
#pragma once

/* On any thread that holds the GIL, in the main interpreter. None of the program's code runs. */
void retainers_capture(void);

/* With the GIL, as the interpreter starts: to capture after the program's own exit functions. */
void retainers_await_exit(void);
/* For os._exit, an exec, and the end of a recording that the program began. */
void retainers_end_process(void);
