/* Stops at every instruction of some work in the C library, and unwinds twice: by the tables, and
 * with the tables hidden. Prints the count of stops, of stacks that the second way left cut, and of
 * those in which it found a call that did not happen. */
#include "base/own_memory.h"
#include "spool/frame.h"
#include "walk/unwind/unwind.h"

#include <link.h>
#include <regex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MOST_MODULES = 32, DEEPEST = 128 };
static struct module tabled[MOST_MODULES], bare[MOST_MODULES];
static size_t module_count;
static struct cache rules[2];
static uintptr_t outer[DEEPEST];
static size_t outer_count;
static long stops, cut, impossible;

static int note_module(struct dl_phdr_info *info, size_t size, void *unused)
{
    struct own_memory own;
    struct module *module = &tabled[module_count];
    image_from_segments(own_memory_begin(&own), info->dlpi_addr, (uintptr_t)info->dlpi_phdr,
                        info->dlpi_phnum, &module->image);
    module->id = (uint32_t)module_count + 1;
    bare[module_count] = *module;
    bare[module_count].image.unwind_index = 0;
    return ++module_count == MOST_MODULES;
}

static const struct module *find_module(void *modules, uintptr_t address)
{
    for (size_t i = 0; i < outer_count; i++)
        if (address == outer[i])
            modules = tabled;
    for (struct module *each = modules; each < (struct module *)modules + module_count; each++)
        if (image_has_code_at(&each->image, address))
            return each;
    return NULL;
}

static void compare(const struct native_stack *truth, const struct native_stack *found)
{
    bool is_cut = !found->is_complete, is_after_gap = false;
    size_t next = 0;
    for (size_t i = 0; i < found->count; i++) {
        uint64_t frame = found->frames[i].frame;
        if (kind_of_frame(frame) == FRAME_MARKER) {
            is_cut = is_after_gap = true;
            continue;
        }
        while (is_after_gap && next < truth->count && truth->frames[next].frame != frame)
            next++;
        is_after_gap = false;
        if (next == truth->count || truth->frames[next++].frame != frame) {
            fprintf(stderr, "A wrong caller of %lx\n", found->frames[i - 1].frame);
            impossible++;
            return;
        }
    }
    cut += is_cut;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    static struct native_frame frames[2][DEEPEST];
    struct native_stack stacks[2] = {{frames[0], DEEPEST}, {frames[1], DEEPEST}};
    struct registers registers;
    struct own_memory own;
    struct memory *memory = own_memory_begin(&own);
    registers_from_signal(&registers, context);
    for (int way = 0; way < 2; way++)
        unwind_stack(&(struct address_space){find_module, .rules = &rules[way]},
                     way ? bare : tabled, memory, registers, &stacks[way]);
    if (stacks[0].is_complete) {
        stops++;
        compare(&stacks[0], &stacks[1]);
    }
}

#ifdef __x86_64__
static void toggle_stepping(int number, siginfo_t *info, void *context)
{
    enum { TRAP_FLAG = 0x100 };
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= TRAP_FLAG;
}

/* From then on, SIGUSR1 turns stepping on and off. */
static void prepare_stepping(void)
{
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = toggle_stepping, .sa_flags = SA_SIGINFO},
              NULL);
}
#else
static void ask_for_next_step(int number, siginfo_t *info, void *context)
{
    on_step(number, info, context);
    raise(SIGUSR2); /* It arrives once the handler has returned. */
}

/* Only a tracer can step here, so a child does the work. */
static void prepare_stepping(void)
{
    struct sigaction action = {.sa_sigaction = ask_for_next_step, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaction(SIGTRAP, &action, NULL);
    pid_t child = fork();
    if (!child) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        return;
    }
    int status;
    for (bool is_on = false; waitpid(child, &status, 0) == child && WIFSTOPPED(status);) {
        long number = WSTOPSIG(status);
        is_on ^= number == SIGUSR1;
        bool is_request = number == SIGUSR1 || number == SIGUSR2;
        ptrace(is_request && is_on ? PTRACE_SINGLESTEP : PTRACE_CONT, child, 0,
               is_request ? 0 : number);
    }
    exit(status != 0);
}
#endif

static int by_text(const void *one, const void *other)
{
    return strcmp(one, other);
}

static void work(void)
{
    char texts[6][40];
    regex_t pattern;
    for (int i = 0; i < 6; i++)
        snprintf(texts[i], sizeof texts[i], "%.3f %s", strtod("2.5e3", NULL) / (i + 1), "apples");
    qsort(texts, 6, sizeof *texts, by_text);
    regcomp(&pattern, "([0-9]+)\\.5", REG_EXTENDED);
    regexec(&pattern, texts[0], 0, NULL, 0);
    regfree(&pattern);
    strftime(texts[0], sizeof texts[0], "%c", gmtime(&(time_t){1000000000}));
}

static const struct module *find_outer_module(void *modules, uintptr_t address)
{
    outer[outer_count++] = address;
    return find_module(modules, address);
}

/* The frames around `main` never return, and one ends the stack. Both ways keep their tables. */
static void learn_outer_frames(void)
{
    struct native_frame frames[DEEPEST];
    struct registers registers = {{0}};
    struct own_memory own;
    registers_here(&registers);
    unwind_stack(&(struct address_space){find_outer_module, .rules = &rules[1]}, tabled,
                 own_memory_begin(&own), registers, &(struct native_stack){frames, DEEPEST});
}

int main(void)
{
    dl_iterate_phdr(note_module, NULL);
    learn_outer_frames();
    prepare_stepping();
    raise(SIGUSR1);
    work();
    raise(SIGUSR1);
    printf("%ld %ld %ld\n", stops, cut, impossible);
}
