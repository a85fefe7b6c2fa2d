/* Exact counts and times of calls. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* `rescale` is called now and then, to keep the probes' costs up to date. */
void calls_begin_process(void (*rescale)(void));
/* Accounts for the time since the thread's last probe, as before the process ends. */
void calls_settle_thread(void);
void calls_end_thread(void);
void calls_forget_recording(void);
void calls_discount_other_probe(uint64_t start);
/* The thread has waited for the recorder since then, which is no time of the program's.
 * Settle the thread first, or its time off the processor before then passes for CPU time. */
void calls_skip_time(uint64_t start);

/* In a program that is under way: enters the calls that are open, but for some innermost. */
void calls_enter_open_frames(size_t skipped);

/* The two ways to probe the calling thread's interpreter. They need the GIL. */
bool monitoring_install(void);
void monitoring_remove(void);
bool evaluator_install(void);
void evaluator_remove(void);
void evaluator_end_thread(void);

/* Measures the probes of Python calls, which `install` switches on. */
bool calibrate_python(bool (*install)(void));
void calibrate_native(void (*enter)(void *, void *), void (*leave)(void *, void *));
/* Each runs so many calls of one function: with probes, without, and the loop alone. */
typedef void call_loop(int count);
void calibrate_patched(call_loop *probed, call_loop *plain, call_loop *empty);
/* Scales the costs to the processor's speed of the moment, which load and clock rate change. */
void calibration_follow_speed(void);

/* Whether --include and --exclude let a dotted name be probed. */
bool selection_is_empty(void);
bool selection_includes(const char *name);
bool selection_excludes(const char *name);
bool selection_wants_native(const char *path, uintptr_t address_in_file);
