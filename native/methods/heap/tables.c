#include "methods/heap/tables.h"

#include "agent/capture/lane.h"
#include "agent/capture/process.h"

static _Atomic int64_t inherited_bytes, own_bytes;

static THREAD_LOCAL int64_t own_faults;

int64_t tables_own_faults(void)
{
    return own_faults;
}

int64_t tables_bytes(void)
{
    return inherited_bytes + own_bytes;
}

/* Ingest takes this out of the process's resident bytes. */
static void record_size(void)
{
    record_all(&(struct table_bytes_record){.type = RECORD_TABLE_BYTES,
                                            .process = process_id(),
                                            .timestamp = now(),
                                            .bytes = tables_bytes()},
               1);
}

void tables_begin_process(void)
{
    static int pid;
    if (pid != process->pid)
        own_bytes = 0;
    pid = process->pid;
}

void *table_allocate(size_t bytes, bool is_inherited)
{
    void *table = allocate_resident_pages(bytes);
    if (!table) {
        spool_count_loss();
        return NULL;
    }
    if (!is_inherited)
        SYSCALL(SYS_madvise, table, bytes, MADV_DONTFORK);
    *(is_inherited ? &inherited_bytes : &own_bytes) += (int64_t)page_ceiling(bytes);
    own_faults += (int64_t)(page_ceiling(bytes) / page_bytes());
    record_size();
    return table;
}

void table_release(void *table, size_t bytes)
{
    release_pages(table, bytes);
    own_bytes -= (int64_t)page_ceiling(bytes);
    record_size();
}

void table_release_inherited(void *table, size_t bytes)
{
    release_pages(table, bytes);
    inherited_bytes -= (int64_t)page_ceiling(bytes);
}
