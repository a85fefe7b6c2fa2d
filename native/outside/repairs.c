#include "outside/repairs.h"

#include "outside/proc_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

enum { ERESTARTSYS = 512 }; /* a result that the kernel keeps to itself */
/* Newer than some headers, and the same on every processor. */
enum { IO_URING_ENTER_CALL = 426, EPOLL_PWAIT2_CALL = 441 };

/* As signal(7) lists them. Each has done nothing if it fails with EINTR, unlike close. */
bool is_fragile_call(long number)
{
    switch (number) {
    case EPOLL_WAIT_CALL:
    case SYS_epoll_pwait:
    case EPOLL_PWAIT2_CALL:
    case SYS_rt_sigtimedwait:
    case SYS_semop:
    case SYS_semtimedop:
    case SYS_io_getevents:
    case IO_URING_ENTER_CALL:
    /* on a socket with a timeout */
    case SYS_accept:
    case SYS_accept4:
    case SYS_connect:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_write:
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice: return true;
    default: return false;
    }
}

static unsigned long signals_of(int tid, const char *label)
{
    return proc_number(tid, tid, "status", label, 16);
}

static unsigned long bit_of(int signal)
{
    return signal ? 1ul << (signal - 1) : 0;
}

static bool is_ignored(int pid, int signal)
{
    if (signal == SIGCHLD || signal == SIGURG || signal == SIGWINCH || signal == SIGCONT)
        return !(signals_of(pid, "\nSigCgt:") & bit_of(signal));
    return signals_of(pid, "\nSigIgn:") & bit_of(signal);
}

static bool is_handler_due(int tid, int signal)
{
    unsigned long waiting = signals_of(tid, "\nSigPnd:") | signals_of(tid, "\nShdPnd:");
    unsigned long due = bit_of(signal) | (waiting ? waiting & ~signals_of(tid, "\nSigBlk:") : 0);
    return due && due & signals_of(tid, "\nSigCgt:");
}

static bool is_sure_of_call(int tid, const traced_registers *registers)
{
    enum { GLIBC_CANCEL_SIGNAL = 32, GLIBC_SET_ID_SIGNAL = 33 }; /* caught once there are threads */
    unsigned long of_glibc = bit_of(GLIBC_CANCEL_SIGNAL) | bit_of(GLIBC_SET_ID_SIGNAL);
    return traced_call_is_sure(tid, registers, signals_of(tid, "\nSigCgt:") & ~of_glibc);
}

void restart_if_interrupted(struct restart *restart, int tid, int signal)
{
    if (!restart->is_set_up) {
        if (!traced_read(tid, &restart->failed))
            return;
        struct traced_call call = traced_call_of(&restart->failed);
        if (call.result != -EINTR || !is_fragile_call(call.number) ||
            !is_sure_of_call(tid, &restart->failed))
            return;
    }
    /* The program may count on its handler to end the wait. */
    restart->is_set_up = !(RESTART_IS_FINAL && is_handler_due(tid, signal));
    if (restart->is_set_up)
        traced_restart(tid, restart->failed);
    else
        traced_write(tid, restart->failed);
}

void cutaway_restart_if_interrupted(int tid)
{
    restart_if_interrupted(&(struct restart){0}, tid, 0);
}

static bool peek(int tid, uintptr_t address, void *into, size_t size)
{
    errno = 0;
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word = ptrace(PTRACE_PEEKDATA, tid, address + at, 0);
        memcpy((char *)into + at, &word, sizeof word);
    }
    return !errno;
}

/* What is left of the first of some buffers that is not done. */
static struct iovec rest_of_vector(int tid, uintptr_t address, size_t count, size_t done)
{
    struct iovec piece;
    for (size_t i = 0; i < count && peek(tid, address + i * sizeof piece, &piece, sizeof piece);
         i++) {
        if (done < piece.iov_len)
            return (struct iovec){(char *)piece.iov_base + done, piece.iov_len - done};
        done -= piece.iov_len;
    }
    return (struct iovec){0};
}

/* Turns a call into one for its next bytes. Returns false if there are none. */
static bool advance(int tid, struct traced_call *call, size_t done)
{
    uintptr_t *arguments = call->arguments;
    uintptr_t *buffer = &arguments[call->number == SYS_getrandom ? 0 : 1], *size = buffer + 1;
    struct iovec rest = {(void *)(*buffer + done), *size > done ? *size - done : 0};
    struct msghdr message;
    switch (call->number) {
    case SYS_getrandom:
    case SYS_read:
    case SYS_write:
    case SYS_sendto:
    case SYS_recvfrom: break;
    case SYS_writev:
        rest = rest_of_vector(tid, *buffer, *size, done);
        call->number = SYS_write;
        break;
    case SYS_sendmsg:
        if (!peek(tid, *buffer, &message, sizeof message))
            return false;
        rest = rest_of_vector(tid, (uintptr_t)message.msg_iov, message.msg_iovlen, done);
        *call = (struct traced_call){.number = SYS_sendto,
                                     .arguments = {arguments[0], [3] = arguments[2]}};
        break;
    default: return false;
    }
    if (call->number == SYS_sendto) /* A call that has sent something raises no SIGPIPE. */
        arguments[3] |= MSG_NOSIGNAL;
    *buffer = (uintptr_t)rest.iov_base;
    *size = rest.iov_len;
    return rest.iov_len > 0;
}

static bool is_stream(const char *socket_path)
{
    char protocol[32] = "";
    syscall(SYS_getxattr, socket_path, "system.sockprotoname", protocol, sizeof protocol - 1);
    return strncmp(protocol, "TCP", 3) == 0 || strcmp(protocol, "UNIX-STREAM") == 0;
}

/* Whether the call, left alone, moves every byte before it returns. */
static bool promises_all(int tid, const struct traced_call *call)
{
    if (call->number == SYS_getrandom)
        return true;
    char file[48], details[24];
    snprintf(file, sizeof file, "/proc/%d/fd/%d", tid, (int)call->arguments[0]);
    snprintf(details, sizeof details, "fdinfo/%d", (int)call->arguments[0]);
    struct stat status;
    if (stat(file, &status) != 0 || S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))
        return false;             /* Those heed only fatal signals. */
    if (call->number == SYS_read) /* /dev/zero, /dev/random and /dev/urandom */
        return status.st_rdev == makedev(MEM_MAJOR, 5) || status.st_rdev == makedev(MEM_MAJOR, 8) ||
               status.st_rdev == makedev(MEM_MAJOR, 9);
    uintptr_t flags = call->number == SYS_write ? 0 : call->arguments[3];
    if (flags & MSG_DONTWAIT || proc_number(tid, tid, details, "flags:", 8) & O_NONBLOCK)
        return false;
    return call->number != SYS_recvfrom ||
           ((flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && is_stream(file));
}

bool transfer_goes_on(struct transfer *transfer, int pid, int tid, bool is_at_call, int signal)
{
    traced_registers registers;
    if (!traced_read(tid, &registers))
        return false;
    long result = traced_call_of(&registers).result;
    bool may_go_on = !signal || is_ignored(pid, signal);
    if (!transfer->has_begun) {
        if (traced_is_to_restart(tid, &registers))
            return false;
        *transfer = (struct transfer){.original = registers, .done = result};
    } else if (!is_at_call) { /* between two calls, for a signal or a stop of the whole process */
        may_go_on &= signal != 0;
    } else if ((transfer->is_in_call = !transfer->is_in_call)) {
        return true;
    } else {
        transfer->done += result > 0 ? result : 0;
        may_go_on = result > 0 || result == -EINTR || result == -ERESTARTSYS;
    }
    registers = transfer->original;
    struct traced_call next = traced_call_of(&registers);
    may_go_on =
        may_go_on && transfer->done > 0 && advance(tid, &next, (size_t)transfer->done) &&
        (transfer->has_begun || (promises_all(tid, &next) && is_sure_of_call(tid, &registers)));
    if (may_go_on)
        traced_call_again(&registers, &next);
    else
        traced_set_result(&registers, transfer->done);
    transfer->has_begun |= may_go_on;
    if (transfer->has_begun)
        traced_write(tid, registers);
    return may_go_on;
}
