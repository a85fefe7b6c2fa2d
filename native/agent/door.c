#include "agent/door.h"

#include "spool/facts.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { PATIENCE_SECONDS = 5, PATIENCE_FOR_GUEST = 1 };

/* After a deletion, another user could have put a file of that name there. */
static bool is_own_file(long found, const struct stat *status)
{
    return found == 0 && S_ISREG(status->st_mode) && status->st_uid == SYSCALL(SYS_geteuid);
}

static long open_own_file(const char *path)
{
    struct stat status;
    long file = SYSCALL(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (file < 0 || is_own_file(SYSCALL(SYS_fstat, file, &status), &status))
        return file;
    SYSCALL(SYS_close, file);
    return -EPERM;
}

long door_connect(const char *spool_path, const char *suffix, int type, int patience_seconds)
{
    const char *slash = strrchr(spool_path, '/'), *name = slash ? slash + 1 : spool_path;
    struct sockaddr_un address = {AF_UNIX};
    char *end = mempcpy(address.sun_path + 1, name, strnlen(name, sizeof address.sun_path - 1));
    end = mempcpy(end, suffix, strnlen(suffix, (size_t)((char *)(&address + 1) - end)));
    long door = SYSCALL(SYS_socket, AF_UNIX, type | SOCK_CLOEXEC, 0);
    if (door < 0)
        return door;
    const struct timeval patience = {patience_seconds};
    SYSCALL(SYS_setsockopt, door, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    SYSCALL(SYS_setsockopt, door, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    long error = SYSCALL(SYS_connect, door, &address, end - (char *)&address);
    if (error)
        SYSCALL(SYS_close, door);
    return error ? error : door;
}

/* Returns the length of the answer. */
static long knock(const char *spool_path, const void *word, size_t size, struct msghdr *answer,
                  int seconds)
{
    long door = door_connect(spool_path, "", SOCK_SEQPACKET, seconds);
    if (door < 0)
        return door;
    long result = SYSCALL(SYS_sendto, door, word, size, MSG_NOSIGNAL, 0, 0);
    if (result > 0)
        while ((result = SYSCALL(SYS_recvmsg, door, answer, MSG_CMSG_CLOEXEC)) == -EINTR) {}
    SYSCALL(SYS_close, door);
    return result;
}

bool door_expect_program(const char *spool_path)
{
    struct stat status;
    if (is_own_file(SYSCALL(SYS_newfstatat, AT_FDCWD, spool_path, &status, AT_SYMLINK_NOFOLLOW),
                    &status))
        return true;
    /* Once the recorder is gone, anyone can take the door's name. */
    uint8_t countersign[PASSWORD_BYTES];
    struct msghdr answer = {.msg_iov = &(struct iovec){countersign, sizeof countersign},
                            .msg_iovlen = 1};
    return knock(spool_path, settings.password, PASSWORD_BYTES, &answer, PATIENCE_SECONDS) ==
               PASSWORD_BYTES &&
           memcmp(countersign, settings.countersign, PASSWORD_BYTES) == 0;
}

void door_announce_guest(const char *spool_path, enum arrival_stage stage, uint32_t exec_id,
                         int task)
{
    struct {
        uint8_t password[PASSWORD_BYTES];
        uint32_t stage, exec_id;
        int32_t task;
    } word = {.stage = stage, .exec_id = exec_id, .task = task};
    memcpy(word.password, settings.password, PASSWORD_BYTES);
    struct msghdr answer = {.msg_iov = &(struct iovec){(char[1]){0}, 1}, .msg_iovlen = 1};
    /* A recorder that is stopped must not hold up every program. It says when it is back. */
    if (knock(spool_path, &word, sizeof word, &answer, PATIENCE_FOR_GUEST) == -EAGAIN)
        spool_stop_announcing_guests();
}

long door_open_spool(const char *spool_path)
{
    long file = open_own_file(spool_path);
    if (file >= 0)
        return file;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr answer = {.msg_iov = &(struct iovec){(char[1]){0}, 1},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof control};
    const struct cmsghdr *rights =
        knock(spool_path, "?", 1, &answer, PATIENCE_SECONDS) > 0 ? CMSG_FIRSTHDR(&answer) : NULL;
    int handed = -1;
    if (rights && rights->cmsg_type == SCM_RIGHTS && rights->cmsg_len == CMSG_LEN(sizeof handed))
        memcpy(&handed, CMSG_DATA(rights), sizeof handed);
    return handed;
}
