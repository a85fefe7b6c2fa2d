"""What is particular to x86-64."""

MACHINE = "x86_64"
"""As `uname` has it."""
PERF_EVENT_OPEN, PIDFD_OPEN = 298, 434
"""System calls' numbers."""
SAMPLED_REGISTERS = 0xFF01FF
"""perf's mask for ax to ip and r8 to r15, which `registers_from_perf` expects."""
CAN_PATCH = True
"""Whether `cutaway.patching` and the agent can give probes to functions that were built without."""

PIDFD_GETFD, MEMFD_CREATE = 438, 319
SIGNAL_RETURN_CODE = bytes.fromhex("48c7c00f0000000f05")
"""What a signal handler returns to."""
FLAG_FOR_BORROWING = b"xsave"
"""In /proc/cpuinfo."""
SECCOMP_ARCH = 0xC000003E
SYSTEM_CALLS = {
    "read": 0,
    "write": 1,
    "close": 3,
    "fstat": 5,
    "poll": 7,
    "mmap": 9,
    "mprotect": 10,
    "munmap": 11,
    "rt_sigaction": 13,
    "rt_sigprocmask": 14,
    "rt_sigreturn": 15,
    "pread64": 17,
    "readv": 19,
    "writev": 20,
    "select": 23,
    "mremap": 25,
    "mincore": 27,
    "madvise": 28,
    "pause": 34,
    "nanosleep": 35,
    "socket": 41,
    "connect": 42,
    "accept": 43,
    "sendto": 44,
    "recvfrom": 45,
    "sendmsg": 46,
    "recvmsg": 47,
    "bind": 49,
    "setsockopt": 54,
    "clone": 56,
    "exit": 60,
    "wait4": 61,
    "fcntl": 72,
    "flock": 73,
    "fsync": 74,
    "fdatasync": 75,
    "getrusage": 98,
    "rt_sigtimedwait": 128,
    "rt_sigsuspend": 130,
    "sigaltstack": 131,
    "prctl": 157,
    "gettid": 186,
    "futex": 202,
    "getdents64": 217,
    "restart_syscall": 219,
    "timer_create": 222,
    "timer_settime": 223,
    "timer_delete": 226,
    "clock_gettime": 228,
    "clock_nanosleep": 230,
    "epoll_wait": 232,
    "waitid": 247,
    "openat": 257,
    "newfstatat": 262,
    "readlinkat": 267,
    "pselect6": 270,
    "ppoll": 271,
    "epoll_pwait": 281,
    "accept4": 288,
    "prlimit64": 302,
    "clone3": 435,
    "process_vm_readv": 310,
    "perf_event_open": PERF_EVENT_OPEN,
}
