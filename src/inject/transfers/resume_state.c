#include "inject/transfers/resume_state.h"

#include <string.h>

#include "base/page.h"
#include "inject/transfers/transfer.h"

bool resume_stub_read(const struct memory *memory, uint64_t address, struct stub_contents *contents)
{
    return memory_read(memory, address, contents, sizeof *contents) &&
           memcmp(contents->code, resume_stub, RESUME_CODE_BYTES) == 0;
}

uint64_t resume_frame_read(const struct memory *memory, const struct registers *regs,
                           struct resume_frame *frame)
{
    uint64_t stub = registers_pc(regs) - (uint64_t)(resume_stub_returned - resume_stub);
    struct stub_contents contents;
    // Reading any other address could fault a page of code in.
    bool in_place = (stub + RESUME_BYTES + STUB_BYTES) % page_bytes() == 0;
    return in_place && resume_stub_read(memory, stub, &contents) &&
                   memory_read(memory, registers_sp(regs), frame, offsetof(struct resume_frame, rest)) &&
                   transfer_can_be_cut((long)frame->number)
               ? stub
               : 0;
}

struct registers resume_program_registers(const struct memory *memory, const struct stopped_thread *thread)
{
    struct registers regs = thread->regs;
    struct resume_frame frame;
    if (resume_frame_read(memory, &regs, &frame))
        resume_frame_restore(&frame, &regs);
    return regs;
}
