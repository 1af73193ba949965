// The code by which a borrowed thread makes one system call. A tracer takes the thread back after the call;
// with none, the stub restores the signal mask and the registers, and jumps back to where the thread was
// stopped ("home"). It uses no stack.
#pragma once

#include "arch/registers.h"
#include "memory/memory.h"

// Offsets of the stub's parts.
enum {
    STUB_SCRATCH = 4, // after a mark
    STUB_MASK = STUB_SCRATCH + STUB_SCRATCH_BYTES,
    STUB_CODE = STUB_MASK + 8, // it starts with the system call
    STUB_HOME = STUB_CODE + SYSCALL_BYTES,
};

// Fills `bytes` for a stub at `address`. False if it has no way back to `home` that keeps every register.
bool syscall_stub_build(uint8_t bytes[STUB_BYTES], uint64_t address, const struct memory *memory,
                        const struct registers *home, uint64_t signal_mask);
// Unless registers_survive_syscall(): whether the thread, which runs code of `module`, may need what a system
// call clears.
bool syscall_stub_may_destroy_state(const struct memory *memory, const struct registers *regs,
                                    struct range module);
bool syscall_stub_is_in(const uint8_t bytes[STUB_BYTES]);

// Code for the scratch room, which starts with the call to clone. The original goes on at STUB_HOME. The copy
// exits with `status`, and so never becomes a second instance of the program.
void syscall_stub_build_clone(uint8_t scratch[STUB_SCRATCH_BYTES], uint8_t status);
// Where in that code the copy can be sent to make one call before it exits.
extern const size_t clone_code_copy_call;

// Code for the scratch room, which starts with a call that opens a descriptor, closes that again, and goes on
// at STUB_HOME. A tracer can copy the descriptor in between; if it dies, none stays open.
void syscall_stub_build_open(uint8_t scratch[STUB_SCRATCH_BYTES]);
// Where in that code the call to close() is.
extern const size_t open_code_close_call;
