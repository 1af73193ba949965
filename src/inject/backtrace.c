#include "inject/backtrace.h"

#include "inject/transfers/resume_state.h"

void backtrace_take(struct unwinder *unwinder, const struct stopped_thread *thread, struct backtrace *trace)
{
    struct registers regs = resume_program_registers(&unwinder_modules(unwinder)->memory, thread);
    unwind_thread(unwinder, &regs, trace);
}
