/* Loads the agent into a running process. src/cutaway/spool/attaching.py has the steps.
 *
 * The recorder copies this section's bytes into the process, so they may refer to nothing outside
 * it: no variable, no constant in memory, and no library but through the order. The borrowed thread
 * only starts another, and needs no more help, so the recorder may die at any moment. */
#include "arch/arch.h"
#include "base/system.h"
#include "spool/format.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>

#define SECTION "cutaway_loader"
#define COPIED __attribute__((section(SECTION), used, noinline))
#define ROOM 512
_Static_assert(ROOM == ORDER_BYTES && sizeof(struct loading_order) <= ROOM, "the order fits");

enum { AGENT, SPOOL, LINE, DESCRIPTOR_COUNT };

COPIED static long call_system(long number, long a, long b, long c, long d, long e)
{
    return raw_syscall(number, a, b, c, d, e, 0);
}

#define CALL_PADDED(number, a, b, c, d, e, ...) \
    call_system(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))
#define CALL(...) CALL_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0)

/* On a page of its own, which is zero at first. */
struct loading {
    struct loading_order order;
    struct timeval patience;
    uint64_t token[COUNT_OF(((struct loading_order *)0)->token)];
    struct iovec part;
    struct msghdr message;
    struct cmsghdr rights;
    int descriptors[DESCRIPTOR_COUNT + 1];
};

HOT bool receive(struct loading *loading)
{
    const struct loading_order *order = &loading->order;
    long door = CALL(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC);
    loading->patience.tv_sec = LOADER_PATIENCE_SECONDS;
    CALL(SYS_setsockopt, door, SOL_SOCKET, SO_RCVTIMEO, &loading->patience, sizeof(struct timeval));
    loading->part.iov_base = loading->token;
    loading->part.iov_len = sizeof loading->token;
    loading->message.msg_iov = &loading->part;
    loading->message.msg_iovlen = 1;
    loading->message.msg_control = &loading->rights;
    loading->message.msg_controllen = CMSG_LEN(DESCRIPTOR_COUNT * sizeof(int));
    bool has_come = CALL(SYS_bind, door, order->address, sizeof order->address) == 0 &&
                    CALL(SYS_recvmsg, door, &loading->message, MSG_CMSG_CLOEXEC) > 0;
    CALL(SYS_close, door);
    /* Anyone can see the socket's name, and only the recorder knows the token. */
    return has_come && loading->rights.cmsg_len == CMSG_LEN(DESCRIPTOR_COUNT * sizeof(int)) &&
           loading->token[0] == order->token[0] && loading->token[1] == order->token[1];
}

HOT void run_agent(struct loading_order *order, const int *descriptors)
{
    char *digit = order->path + order->path_length;
    for (unsigned rest = (unsigned)descriptors[AGENT]; rest >= 10; rest /= 10)
        digit++;
    for (unsigned rest = (unsigned)descriptors[AGENT]; digit >= order->path + order->path_length;
         rest /= 10)
        *digit-- = (char)('0' + rest % 10);
    __typeof__(dlopen) *open_library = (void *)order->dlopen;
    void *library = open_library(order->library, RTLD_NOW | RTLD_NOLOAD);
    library = library ? library : open_library(order->path, RTLD_NOW);
    void (*entry)(int spool, int line) =
        library ? ((__typeof__(dlsym) *)order->dlsym)(library, order->entry) : NULL;
    if (entry) {
        CALL(SYS_close, descriptors[AGENT]);
        entry(descriptors[SPOOL], descriptors[LINE]);
        return;
    }
    const char *reason = order->dlerror ? ((__typeof__(dlerror) *)order->dlerror)() : NULL;
    size_t length = 0;
    while (reason && reason[length])
        length++;
    CALL(SYS_sendto, descriptors[LINE], reason, length, MSG_NOSIGNAL);
    for (int index = 0; index < DESCRIPTOR_COUNT; index++)
        CALL(SYS_close, descriptors[index]);
}

EXPORT void *cutaway_load(void *page);
COPIED void *cutaway_load(void *page)
{
    struct loading *loading = page;
    if (receive(loading))
        run_agent(&loading->order, loading->descriptors);
    else
        for (size_t end = CMSG_LEN(0), index = 0; end < loading->rights.cmsg_len;
             end += sizeof(int))
            CALL(SYS_close, loading->descriptors[index++]);
    CALL(SYS_munmap, page, sizeof *loading);
    return NULL;
}

COPIED static void start_loading(const struct loading_order *order)
{
    struct loading *loading = mapping_or_null(CALL(
        SYS_mmap, 0, sizeof *loading, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
    if (!loading)
        return;
    for (size_t index = 0; index < sizeof *order; index++)
        ((volatile char *)loading)[index] = ((const char *)order)[index];
    int *error = ((int *(*)(void))order->errno_location)(), saved_error = *error;
    /* The new thread inherits the mask, and must take none of the program's signals. */
    uint64_t all = UINT64_MAX, mask;
    CALL(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, KERNEL_SIGSET_BYTES);
    pthread_t thread;
    if (((__typeof__(pthread_create) *)order->pthread_create)(&thread, NULL, (void *)order->routine,
                                                              loading) == 0)
        ((__typeof__(pthread_detach) *)order->pthread_detach)(thread);
    else
        CALL(SYS_munmap, loading, sizeof *loading);
    CALL(SYS_rt_sigprocmask, SIG_SETMASK, &mask, 0, KERNEL_SIGSET_BYTES);
    *error = saved_error;
}

BORROW_THREAD(SECTION, cutaway_borrow, start_loading, ROOM);
