#include "arch/tracing.h"

bool traced_calls_can_be_told(void)
{
    return true;
}

bool traced_read(int tid, traced_registers *registers)
{
    return !ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS,
                   &(struct iovec){registers, sizeof *registers});
}

/* To restart a call, the kernel steps back onto its instruction and puts its number where the
 * result was. The thread can be stopped again before it gets there, and then only the code tells
 * that from a call that has returned such a result. */
bool traced_is_to_restart(int tid, const traced_registers *registers)
{
    enum { CALL_INSTRUCTION = 0x050f };
    return registers->rax == registers->orig_rax &&
           (uint16_t)ptrace(PTRACE_PEEKTEXT, tid, registers->rip, 0) == CALL_INSTRUCTION;
}

/* After a handler, the kernel says that the thread is in no call. */
bool traced_call_is_sure(int tid, const traced_registers *registers, bool has_handlers)
{
    (void)tid, (void)registers, (void)has_handlers;
    return true;
}

void traced_restart(int tid, traced_registers registers)
{
    enum { ERESTARTNOHAND = 514 }; /* It becomes EINTR only if a handler runs. */
    traced_set_result(&registers, -ERESTARTNOHAND);
    traced_write(tid, registers);
}
