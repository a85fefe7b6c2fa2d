/* Before it stops a thread, the kernel sets up any restart and forgets the call. So the code around
 * the pc must tell of it. And its result has replaced its first argument, of which the kernel keeps
 * a copy that no register set has. */
#include "arch/tracing.h"

#include <errno.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { NO_CALL = -1 };

static uintptr_t peek(int tid, uintptr_t address)
{
    return (uintptr_t)ptrace(PTRACE_PEEKDATA, tid, address, 0);
}

static bool is_system_call_at(int tid, uintptr_t address)
{
    const uint32_t SVC_0 = 0xd4000001;
    uintptr_t within_word = address % sizeof(long); /* The next page may be missing. */
    return (uint32_t)(peek(tid, address - within_word) >> within_word * 8) == SVC_0;
}

/* From Linux 5.3 on, ptrace tells that copy at a stop that is labelled as seccomp's. To give the
 * thread its call's number back would make /proc show it too, but newer kernels then overwrite it.
 */
static bool read_first_argument(int tid, uintptr_t *argument)
{
    enum { GET_SYSCALL_INFO = 0x420e, SECCOMP_INFO = 3 };
    struct {
        uint8_t kind;
        uint32_t processor;
        uint64_t pc, sp, number, first_argument;
    } call = {0};
    siginfo_t label,
        of_seccomp = {.si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8};
    if (ptrace(PTRACE_GETSIGINFO, tid, 0, &label) != 0 ||
        ptrace(PTRACE_SETSIGINFO, tid, 0, &of_seccomp) != 0)
        return false;
    syscall(SYS_ptrace, GET_SYSCALL_INFO, tid, sizeof call, &call);
    ptrace(PTRACE_SETSIGINFO, tid, 0, &label);
    *argument = call.first_argument;
    return call.kind == SECCOMP_INFO;
}

bool traced_calls_can_be_told(void)
{
    struct utsname system;
    int major, minor;
    return uname(&system) == 0 && sscanf(system.release, "%d.%d", &major, &minor) == 2 &&
           (major > 5 || (major == 5 && minor >= 3));
}

bool traced_read(int tid, traced_registers *registers)
{
    *registers = (traced_registers){.call = NO_CALL};
    struct iovec room = {&registers->user, sizeof registers->user};
    if (ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &room) != 0)
        return false;
    if (room.iov_len != sizeof registers->user) /* 32-bit code numbers its calls differently. */
        return true;
    int call = (int)registers->user.regs[CALL_NUMBER_REGISTER];
    if (is_system_call_at(tid, registers->user.pc)) {
        registers->is_to_restart = true;
        registers->call = call;
        registers->first_argument = registers->user.regs[0];
    } else if (is_system_call_at(tid, registers->user.pc - SYSTEM_CALL_BYTES) &&
               read_first_argument(tid, &registers->first_argument)) {
        registers->call = call;
    }
    return true;
}

bool traced_is_to_restart(int tid, const traced_registers *registers)
{
    (void)tid;
    return registers->is_to_restart;
}

/* A signal's frame lies below a link that repeats the interrupted code's two registers. */
static bool is_signal_frame_below(int tid, const struct user_regs_struct *user)
{
    enum { MOST_EXTRA_BYTES = 16 << 10, ALIGNMENT = 16 };
    uintptr_t link = (user->sp - sizeof(struct frame_link)) / ALIGNMENT * ALIGNMENT;
    if (peek(tid, link + offsetof(struct frame_link, fp)) != user->regs[REGISTER_FP] ||
        peek(tid, link + offsetof(struct frame_link, return_address)) != user->regs[REGISTER_LR])
        return false;
    for (uintptr_t extra = 0; extra < MOST_EXTRA_BYTES; extra += ALIGNMENT) {
        uintptr_t context = link - extra - sizeof(mcontext_t);
        bool is_same = peek(tid, context + offsetof(mcontext_t, pc)) == user->pc &&
                       peek(tid, context + offsetof(mcontext_t, sp)) == user->sp;
        for (size_t i = 0; is_same && i <= REGISTER_LR; i++)
            is_same = peek(tid, context + offsetof(mcontext_t, regs) + i * 8) == user->regs[i];
        if (is_same)
            return true;
    }
    return false;
}

static bool is_fitting_descriptor(int tid, const traced_registers *registers)
{
    char path[64], kind[16] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%lu", tid, registers->first_argument);
    if (readlink(path, kind, sizeof kind - 1) < 0)
        return false;
    if (traced_call_of(registers).result != -EINTR || registers->call == SYS_splice)
        return true;
    return strstr(kind, "socket:") == kind || strstr(kind, "anon_inode:") == kind;
}

/* A thread on its way out of rt_sigreturn has the very registers of the call that the signal cut
 * short, but the kernel's copy is then of whatever the handler left in x0. The signal's frame gives
 * that away, unless it is on a stack of its own. So the argument must also make sense. */
bool traced_call_is_sure(int tid, const traced_registers *registers, bool has_handlers)
{
    if (has_handlers && is_signal_frame_below(tid, &registers->user))
        return false;
    switch (registers->call) {
    case SYS_getrandom: return !has_handlers; /* Any address would make sense, and be written to. */
    case SYS_rt_sigtimedwait:
    case SYS_io_getevents: return registers->first_argument > UINT16_MAX;
    case SYS_semop:
    case SYS_semtimedop: return registers->first_argument <= INT32_MAX;
    default: return is_fitting_descriptor(tid, registers);
    }
}

void traced_restart(int tid, traced_registers registers)
{
    const struct traced_call call = traced_call_of(&registers);
    traced_call_again(&registers, &call);
    traced_write(tid, registers);
    /* This ends a mask that held only for the call, under which a signal must not come before it.
     */
    uint64_t mask;
    if (ptrace(PTRACE_GETSIGMASK, tid, sizeof mask, &mask) == 0)
        ptrace(PTRACE_SETSIGMASK, tid, sizeof mask, &mask);
}
