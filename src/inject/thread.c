#include "inject/thread.h"

#include <errno.h>
#include <string.h>
#include <sys/ptrace.h>

#include "base/page.h"

bool thread_set_registers(const struct stopped_thread *thread)
{
    return registers_set(&thread->regs, thread->tid);
}

// A patch takes one poke, so that it is never half written. Only the end of a page needs an earlier start.
static bool poke(pid_t tid, uint64_t address, const uint8_t *bytes, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        long word;
        uint64_t at = address + done, end = round_up(address + size, page_bytes());
        uint64_t start = MIN(at, end - sizeof word);
        part = MIN(size - done, start + sizeof word - at);
        errno = 0;
        word = ptrace(PTRACE_PEEKDATA, tid, start, NULL);
        memcpy((uint8_t *)&word + (at - start), bytes + done, part);
        if (errno || ptrace(PTRACE_POKEDATA, tid, start, word) != 0)
            return false;
    }
    return true;
}

bool thread_write_code(const struct stopped_thread *thread, const struct memory *memory, uint64_t address,
                       const void *bytes, size_t size)
{
    errno = 0;
    return memory_write(memory, address, bytes, size) ||
           (errno == EIO && poke(thread->tid, address, bytes, size));
}

bool thread_is_kernel_worker(const struct stopped_thread *thread)
{
    return !registers_pc(&thread->regs) && !registers_sp(&thread->regs);
}
