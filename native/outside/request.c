#include "outside/request.h"

struct request request;
struct spool_writer writer;

void notice_once(enum notice_kind notice)
{
    static uint64_t noticed;
    if (!(noticed >> notice & 1))
        write_notice_fact(&writer, (struct notice_fact){.kind = notice});
    noticed |= 1ul << notice;
}
