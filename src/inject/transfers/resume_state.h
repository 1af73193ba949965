// Reading the stub that finishes transfers, and the frame of a thread that is in it.
#pragma once

#include "arch/resume_stub.h"
#include "inject/padding.h"
#include "inject/thread.h"

#define RESUME_CODE_BYTES ((size_t)(resume_stub_end - resume_stub))

// What lies in the padding.
struct stub_contents {
    uint8_t code[RESUME_BYTES - sizeof(uint64_t)];
    uint64_t uses; // by all inspectors: one may erase it only if they are all its own
};

// False unless the stub is at `address`.
bool resume_stub_read(const struct memory *memory, uint64_t address, struct stub_contents *contents);
// Whether `pc` is just after the stub's system call.
bool resume_stub_is_at(const struct memory *memory, uint64_t pc);
// If the thread is there, reads its frame and gives the frame's address; else 0.
uint64_t resume_frame_read(const struct memory *memory, const struct registers *regs,
                           struct resume_frame *frame);
// The registers as the program knows them: for a thread that waits in the stub, those of its own call.
struct registers resume_program_registers(const struct memory *memory, const struct stopped_thread *thread);
