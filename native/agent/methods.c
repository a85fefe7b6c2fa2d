#include "agent/methods.h"

#include "agent/capture/process.h"
#include "agent/capture/python_api.h"
#include "agent/capture/thread.h"

enum { MOST_METHODS = 16 };

extern const struct method *const __start_cutaway_methods[] __attribute__((visibility("hidden")));
extern const struct method *const __stop_cutaway_methods[] __attribute__((visibility("hidden")));

struct methods_want methods_want;
static const struct method *linked[MOST_METHODS + 1]; /* ends with NULL */

#define EACH_METHOD(each) for (const struct method *const *each = linked; *each; each++)

#define TELL_ALL(callback) \
    EACH_METHOD (each) \
        if ((*each)->callback) \
    (*each)->callback()

#define TELL_THOSE_ON(callback, ...) \
    EACH_METHOD (each) \
        if ((*each)->callback && method_is_on((*each)->flag)) \
    (*each)->callback(__VA_ARGS__)

static size_t gather(size_t count, bool those_first)
{
    for (const struct method *const *each = __start_cutaway_methods;
         each < __stop_cutaway_methods && count < MOST_METHODS; each++)
        if ((*each)->goes_first == those_first)
            linked[count++] = *each;
    return count;
}

void methods_gather(void)
{
    size_t first_count = gather(0, true);
    gather(first_count, false);
}

static struct methods_want find_wants(void)
{
    struct methods_want want = {0};
    EACH_METHOD (each) {
        const struct method *method = *each;
        if (!method_is_on(method->flag))
            continue;
        want.signal |= method->take_signal != NULL;
        want.samples |= method->note_sample != NULL;
        want.discounts |= method->discount != NULL;
        want.disowned_objects |= method->disown_object != NULL;
        want.task_frames |= method->suspend_task != NULL;
        want.python_start |= method->begin_python != NULL;
    }
    return want;
}

static void begin_python(void)
{
    if (is_recording())
        TELL_THOSE_ON(begin_python);
}

static void await_python(void)
{
    if (methods_want.python_start && !process_joined_late())
        python_when_ready(begin_python);
}

void methods_create_thread(void *(*routine)(void *))
{
    TELL_THOSE_ON(create_thread, routine);
}

void methods_begin_process(void)
{
    methods_want = find_wants();
    TELL_THOSE_ON(begin_process);
    await_python();
}

void methods_end_process(void)
{
    TELL_THOSE_ON(end_process);
}

void methods_continue_process(void)
{
    TELL_THOSE_ON(continue_process);
}

void methods_load_python(void)
{
    TELL_THOSE_ON(load_python);
    await_python();
}

void methods_enter_python(size_t skipped_frames)
{
    if (own_python)
        TELL_THOSE_ON(enter_python, skipped_frames);
}

void methods_leave_python(void)
{
    if (own_python)
        TELL_THOSE_ON(leave_python);
}

void methods_import_module(const char *name)
{
    TELL_THOSE_ON(import_module, name);
}

enum interest methods_start_function(const struct function_start *start)
{
    enum interest most = INTEREST_NEVER;
    EACH_METHOD (each)
        if ((*each)->start_function && method_is_on((*each)->flag)) {
            enum interest interest = (*each)->start_function(start);
            most = interest > most ? interest : most;
        }
    return most;
}

void methods_end_function(uintptr_t frame)
{
    TELL_THOSE_ON(end_function, frame);
}

void methods_suspend_task(struct task *task, const struct suspension *suspension)
{
    TELL_THOSE_ON(suspend_task, task, suspension);
}

void methods_resume_task(struct task *task, bool is_cancelled)
{
    TELL_THOSE_ON(resume_task, task, is_cancelled);
}

void methods_end_step(void)
{
    TELL_THOSE_ON(end_step);
}

void methods_end_task(struct task *task)
{
    EACH_METHOD (each)
        if ((*each)->end_task)
            (*each)->end_task(task);
}

void methods_set_own_work(bool is_own)
{
    TELL_THOSE_ON(set_own_work, is_own);
}

void methods_disown_object(void *object)
{
    TELL_THOSE_ON(disown_object, object);
}

void methods_discount(uint64_t start)
{
    TELL_THOSE_ON(discount, start);
}

void methods_end_pause(void)
{
    TELL_THOSE_ON(end_pause);
}

void methods_note_mark(void)
{
    TELL_THOSE_ON(note_mark);
}

void methods_note_sample(uint64_t stack, uint32_t context)
{
    TELL_THOSE_ON(note_sample, stack, context);
}

void methods_release_signal(void)
{
    if (is_recording() && this_thread)
        TELL_THOSE_ON(release_signal);
}

void methods_yield_signal(void)
{
    methods_hold_signal();
    TELL_THOSE_ON(yield_signal);
}

void methods_hold_signal(void)
{
    TELL_ALL(hold_signal);
}

void methods_end_masking_handler(void)
{
    TELL_ALL(end_masking_handler);
}

void methods_begin_thread(void)
{
    TELL_ALL(begin_thread);
}

void methods_end_thread(void)
{
    TELL_ALL(end_thread);
}

void methods_forget_thread(void)
{
    TELL_ALL(forget_thread);
}

void methods_forget_recording(void)
{
    TELL_ALL(forget_recording);
}

bool methods_take_signal(const siginfo_t *info, const ucontext_t *context)
{
    EACH_METHOD (each)
        if ((*each)->take_signal && (*each)->take_signal(info, context))
            return true;
    return false;
}
