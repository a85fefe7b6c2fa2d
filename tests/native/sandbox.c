/* Runs a command under a seccomp filter like a strict container's: sandbox COMMAND [ARGUMENT...]
 * Compiled with -DALLOWS_PTRACE, it is like Docker's default. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FAIL(call, error) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error)

int main(int count, char **words)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        /* What Docker denies by default, of the calls that a profiler might want. */
        FAIL(perf_event_open, EPERM),
        FAIL(bpf, EPERM),
        FAIL(userfaultfd, EPERM),
        FAIL(io_uring_setup, EPERM),
        FAIL(kcmp, EPERM),
        FAIL(pidfd_getfd, EPERM),
        FAIL(mount, EPERM),
        FAIL(setns, EPERM),
        FAIL(unshare, EPERM),
        FAIL(keyctl, EPERM),
        FAIL(clone3, ENOSYS),
#ifndef ALLOWS_PTRACE
        /* Older and stricter profiles deny these too. */
        FAIL(ptrace, EPERM),
        FAIL(process_vm_readv, EPERM),
        FAIL(process_vm_writev, EPERM),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (count > 1 && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execvp(words[1], words + 1);
    perror("sandbox");
    return 125;
}
