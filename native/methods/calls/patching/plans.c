#include "methods/calls/patching/plans.h"

#include "agent/door.h"
#include "agent/environment.h"
#include "spool/spool.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

/* A recorder that dies closes the socket, so this is only for one that hangs. */
enum { PATIENCE_SECONDS = 300 };

/* The answer is code to run, and once the recorder is gone anyone can take its socket's name. */
static bool is_recorders(long line)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return SYSCALL(SYS_getsockopt, line, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == settings.owner || peer.uid == SYSCALL(SYS_geteuid));
}

static bool send_request(long line, int file, struct plan_request request)
{
    memcpy(request.password, settings.password, PASSWORD_BYTES);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof file)] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    *rights = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &file, sizeof file);
    return SYSCALL(SYS_sendmsg, line, &message, MSG_NOSIGNAL) == sizeof request;
}

static bool receive(long line, void *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        long count = SYSCALL(SYS_read, line, (char *)buffer + done, size - done);
        if (count <= 0 && count != -EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}

static bool receive_plan(long line, struct plan *plan)
{
    const struct plan_header *header = &plan->header;
    if (!receive(line, &plan->header, sizeof plan->header))
        return false;
    plan->bytes = header->patch_count * sizeof *plan->patches +
                  header->fixup_count * sizeof *plan->fixups + header->note_bytes +
                  header->code_bytes;
    void *body = plan->bytes ? allocate_pages(plan->bytes) : NULL;
    if (!body)
        return !plan->bytes;
    plan->patches = body;
    plan->fixups = (const uint32_t *)(plan->patches + header->patch_count);
    plan->note = (const char *)(plan->fixups + header->fixup_count);
    plan->code = plan->note + header->note_bytes;
    return receive(line, body, plan->bytes);
}

struct plan plan_fetch(long file, struct plan_request request)
{
    struct plan plan = {0};
    long line =
        door_connect(environment_spool_path(), PLANNER_SUFFIX, SOCK_STREAM, PATIENCE_SECONDS);
    if (line < 0 || file < 0 || !is_recorders(line) || !send_request(line, (int)file, request) ||
        !receive_plan(line, &plan)) {
        plan_release(&plan);
        plan.header.outcome = PATCHING_NO_PLAN;
    }
    if (line >= 0)
        SYSCALL(SYS_close, line);
    return plan;
}

void plan_release(struct plan *plan)
{
    if (plan->patches)
        release_pages((void *)plan->patches, plan->bytes);
    *plan = (struct plan){0};
}
