#include "methods/calls/patching/binaries.h"

#include "agent/capture/modules.h"
#include "agent/capture/process.h"
#include "methods/calls/calls.h"
#include "methods/calls/patching/probes.h"
#include "methods/calls/patching/stubs.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>

static bool wants_libraries;

static void carry_out(const struct module *module, struct plan *plan)
{
    static uintptr_t probe;
    struct plan_header *header = &plan->header;
    if (!header->patch_count)
        return;
    if (has_shadow_stack()) {
        header->outcome = PATCHING_SHADOW_STACK;
        return;
    }
    if (!probe)
        probe = patched_probes_prepare();
    long count = stubs_install(module, plan, probe);
    if (count < 0) {
        header->outcome = PATCHING_DENIED;
        return;
    }
    header->unsafe_count += header->patch_count - (uint32_t)count;
    header->patch_count = (uint32_t)count;
}

static void patch_module(struct lane *lane, const struct module *module, bool is_program)
{
    const char *path = modules_find_path(lane, &module->image);
    if (*path != '/') /* the vDSO */
        return;
    long file =
        SYSCALL(SYS_openat, AT_FDCWD, is_program ? "/proc/self/exe" : path, O_RDONLY | O_CLOEXEC);
    if (file < 0 && !is_program)
        return;
    uint64_t asked_at = now();
    struct plan plan =
        plan_fetch(file, (struct plan_request){.is_program = is_program,
                                               .is_interpreter = module->role == ROLE_INTERPRETER});
    uint64_t waited = now() - asked_at;
    if (file >= 0)
        SYSCALL(SYS_close, file);
    carry_out(module, &plan);
    if (plan.header.outcome != PATCHING_NOT_ASKED)
        write_patching_fact(
            &lane->writer,
            (struct patching_fact){.outcome = plan.header.outcome,
                                   .patched_count = plan.header.patch_count,
                                   .unsafe_count = plan.header.unsafe_count,
                                   .tid = (uint64_t)SYSCALL(SYS_gettid),
                                   .asked_at = asked_at,
                                   .waited = waited,
                                   .path = string_field(path),
                                   .note = {.bytes = plan.note, .size = plan.header.note_bytes}});
    plan_release(&plan);
}

static void patch_binary_at(uintptr_t address, bool is_program)
{
    struct lane *lane = lane_borrow();
    if (!lane)
        return;
    const struct module *module = modules_find(lane, address);
    bool is_wanted = module && module->role != ROLE_AGENT &&
                     (module->role != ROLE_INTERPRETER || wants_libraries);
    if (is_wanted && !stubs_are_installed(module, lane->memory))
        patch_module(lane, module, is_program);
    lane_return(lane);
}

void patching_begin_process(void)
{
    static bool has_begun; /* A forked child has its parent's patches. */
    stubs_wake();
    if (has_begun || process_joined_late())
        return;
    has_begun = true;
    wants_libraries = !selection_includes("");
    const struct link_map *program = _r_debug.r_map;
    for (const struct link_map *link = program; link; link = wants_libraries ? link->l_next : NULL)
        patch_binary_at((uintptr_t)link->l_ld, link == program);
}

/* A hook on dlopen would lose its caller's RUNPATH. But every library's start-up code calls this
 * function if there is one, before its constructors and under the loader's lock. */
EXPORT void __gmon_start__(void);
void __gmon_start__(void)
{
    if (!wants_libraries || !is_recording() || spool_is_closed())
        return;
    int saved_errno = errno;
    calls_settle_thread();
    uint64_t start = ticks();
    patch_binary_at((uintptr_t)__builtin_return_address(0), false);
    calls_skip_time(start);
    errno = saved_errno;
}
