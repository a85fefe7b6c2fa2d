"""What is particular to aarch64. `x86_64.py` explains the names."""

MACHINE = "aarch64"
PERF_EVENT_OPEN, PIDFD_OPEN = 241, 434
SAMPLED_REGISTERS = (1 << 33) - 1
"""x0 to x30, sp and pc."""
CAN_PATCH = False

PIDFD_GETFD, MEMFD_CREATE = 438, 279
SIGNAL_RETURN_CODE = bytes.fromhex("681180d2010000d4")
FLAG_FOR_BORROWING = b"asimd"
SECCOMP_ARCH = 0xC00000B7
SYSTEM_CALLS = {
    "epoll_pwait": 22,
    "fcntl": 25,
    "flock": 32,
    "openat": 56,
    "close": 57,
    "getdents64": 61,
    "read": 63,
    "write": 64,
    "readv": 65,
    "writev": 66,
    "pread64": 67,
    "pselect6": 72,
    "ppoll": 73,
    "readlinkat": 78,
    "newfstatat": 79,
    "fstat": 80,
    "fsync": 82,
    "fdatasync": 83,
    "exit": 93,
    "waitid": 95,
    "futex": 98,
    "nanosleep": 101,
    "timer_create": 107,
    "timer_settime": 110,
    "timer_delete": 111,
    "clock_gettime": 113,
    "clock_nanosleep": 115,
    "restart_syscall": 128,
    "sigaltstack": 132,
    "rt_sigsuspend": 133,
    "rt_sigaction": 134,
    "rt_sigprocmask": 135,
    "rt_sigtimedwait": 137,
    "rt_sigreturn": 139,
    "getrusage": 165,
    "prctl": 167,
    "gettid": 178,
    "socket": 198,
    "bind": 200,
    "accept": 202,
    "connect": 203,
    "sendto": 206,
    "recvfrom": 207,
    "setsockopt": 208,
    "sendmsg": 211,
    "recvmsg": 212,
    "munmap": 215,
    "mremap": 216,
    "clone": 220,
    "mmap": 222,
    "mprotect": 226,
    "mincore": 232,
    "madvise": 233,
    "perf_event_open": PERF_EVENT_OPEN,
    "accept4": 242,
    "wait4": 260,
    "prlimit64": 261,
    "process_vm_readv": 270,
    "clone3": 435,
}
