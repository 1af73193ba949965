// A thread that this tracer job has stopped.
#pragma once

#include "arch/registers.h"
#include "memory/live.h"

struct stopped_thread {
    const struct process *process;
    pid_t tid;
    struct registers regs;
};

// Writes `thread->regs` back.
bool thread_set_registers(const struct stopped_thread *thread);
// memory_write() into code, which a kernel with proc_mem.force_override allows only through ptrace.
bool thread_write_code(const struct stopped_thread *thread, const struct memory *memory, uint64_t address,
                       const void *bytes, size_t size);
// Whether the kernel made the thread for work of its own, as io_uring does. It never runs the program's code.
bool thread_is_kernel_worker(const struct stopped_thread *thread);
