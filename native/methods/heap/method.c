#include "agent/method.h"
#include "agent/capture/process.h"
#include "base/own_memory.h"
#include "base/sanitizers.h"
#include "methods/heap/free_lists.h"
#include "methods/heap/heap.h"
#include "methods/heap/python_allocators.h"
#include "methods/heap/residence.h"
#include "methods/heap/retainers.h"
#include "walk/unwind/image.h"

#include <link.h>

/* It then comes before the agent's, as when Clang links a sanitizer or an allocator in. */
static bool is_malloc_in_program(void)
{
    struct own_memory checked;
    const struct link_map *link = _r_debug.r_map;
    const struct image program = {.bias = link->l_addr, .dynamic = (uintptr_t)link->l_ld};
    return image_symbol(own_memory_begin(&checked), &program, "malloc");
}

static void begin_process(void)
{
    if (sanitizer_checks_leaks() || is_malloc_in_program())
        process_notice(NOTICE_OWN_MALLOC);
    /* The recorder takes what is marked out of the resident bytes. */
    pages_mark((void *)pages_of_variables().start, pages_of_variables().bytes);
    static bool is_forked;
    if (!is_forked && !process_terms)
        residence_drop_blank_variables();
    heap_begin_process();
    if (!is_forked || process_terms)
        python_allocators_wrap();
    is_forked = true;
}

static void begin_python(void)
{
    python_allocators_wrap();
    free_lists_close();
    retainers_await_exit();
}

static void end_process(void)
{
    heap_end_process();
    retainers_end_process(); /* It reads blocks, which would then count as touched. */
}

static void enter_python(size_t skipped_frames)
{
    (void)skipped_frames;
    free_lists_close();
}

static void leave_python(void)
{
    (process_terms ? python_allocators_unwrap : free_lists_reopen)();
}

static void set_own_work(bool is_own)
{
    heap_thread.is_inside = is_own;
}

/* It goes first, so that calls are calibrated with the allocators as they will be. */
static const struct method HEAP = {.flag = METHOD_MEMORY,
                                   .goes_first = true,
                                   .begin_process = begin_process,
                                   .end_process = end_process,
                                   .continue_process = heap_continue_process,
                                   .load_python = python_allocators_wrap,
                                   .begin_python = begin_python,
                                   .enter_python = enter_python,
                                   .leave_python = leave_python,
                                   .set_own_work = set_own_work,
                                   .disown_object = heap_disown,
                                   .note_mark = heap_note_mark,
                                   .note_sample = heap_note_sample,
                                   .begin_thread = heap_begin_thread,
                                   .end_thread = heap_end_thread,
                                   .forget_recording = heap_forget_recording};
REGISTER_METHOD(HEAP);
