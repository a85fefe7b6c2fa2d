/* Passes each turn on to the methods. method.h says what the turns mean. */
#pragma once

#include "agent/method.h"

/* Once, before any of the rest. */
void methods_gather(void);

/* What some method that is on has a callback for. */
extern struct methods_want {
    bool signal, samples, discounts, disowned_objects, python_start, task_frames;
} methods_want;

void methods_begin_process(void);
void methods_create_thread(void *(*routine)(void *));
void methods_end_process(void);
void methods_continue_process(void);
void methods_load_python(void);
void methods_enter_python(size_t skipped_frames);
void methods_leave_python(void);
void methods_import_module(const char *name);
/* The greatest interest that any has. */
enum interest methods_start_function(const struct function_start *start);
void methods_end_function(uintptr_t frame);
void methods_suspend_task(struct task *task, const struct suspension *suspension);
void methods_resume_task(struct task *task, bool is_cancelled);
void methods_end_step(void);
void methods_end_task(struct task *task);
void methods_set_own_work(bool is_own);
void methods_disown_object(void *object);
void methods_discount(uint64_t start);
void methods_end_pause(void);
void methods_note_mark(void);
void methods_note_sample(uint64_t stack, uint32_t context);
void methods_release_signal(void);
void methods_yield_signal(void);
void methods_hold_signal(void);
void methods_end_masking_handler(void);
void methods_begin_thread(void);
void methods_end_thread(void);
void methods_forget_thread(void);
void methods_forget_recording(void);
/* Returns false if the signal is the program's. */
bool methods_take_signal(const siginfo_t *info, const ucontext_t *context);
