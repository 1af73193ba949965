#include "inject/transfers/resume_state.h"

#include <string.h>

#include "base/page.h"
#include "inject/transfers/transfer.h"

bool resume_stub_read(const struct memory *memory, uint64_t address, struct stub_contents *contents)
{
    return memory_read(memory, address, contents, sizeof *contents) &&
           memcmp(contents->code, resume_stub, RESUME_CODE_BYTES) == 0;
}

bool resume_stub_is_at(const struct memory *memory, uint64_t pc)
{
    uint64_t stub = pc - (uint64_t)(resume_stub_returned - resume_stub);
    struct stub_contents contents;
    // Reading any other address could fault a page of code in.
    return (stub + RESUME_BYTES + STUB_BYTES) % page_bytes() == 0 &&
           resume_stub_read(memory, stub, &contents);
}

uint64_t resume_frame_read(const struct memory *memory, const struct registers *regs,
                           struct resume_frame *frame)
{
    uint64_t address = resume_stub_frame(regs) ?: registers_sp(regs);
    return resume_stub_is_at(memory, registers_pc(regs)) &&
                   memory_read(memory, address, frame, offsetof(struct resume_frame, rest)) &&
                   frame->state == RESUME_PENDING && transfer_can_be_cut((long)frame->number)
               ? address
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
