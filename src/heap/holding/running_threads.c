#include "heap/holding/running_threads.h"

#include "heap/stacks.h"
#include "inject/blocked.h"

#include <unistd.h>

#define DESCRIPTOR_ALIGN 64
#define DESCRIPTOR_SEARCH_BYTES KIB
#define LIST_HEAD_OFFSET 224 // in a descriptor that ends at the thread pointer

// glibc tells debuggers the descriptor's size.
static uint64_t end_of_descriptor(struct space *space, uint64_t head)
{
    uint64_t size_at = modules_lookup(space->modules, "_thread_db_sizeof_pthread");
    return size_at ? head - LIST_HEAD_OFFSET + space_number(space, size_at, 4) : 0;
}

// glibc gives the kernel a list head that lies in the thread's descriptor, which starts with its own address.
static uint64_t find_thread_pointer(struct space *space, pid_t tid)
{
    uint64_t head = 0;
    size_t size = 0;
    if (syscall(SYS_get_robust_list, tid, &head, &size) != 0 || head < DESCRIPTOR_SEARCH_BYTES)
        return 0;
    if (CPU_TLS_IS_ABOVE)
        return end_of_descriptor(space, head);
    for (uint64_t at = round_down(head, DESCRIPTOR_ALIGN) - DESCRIPTOR_ALIGN;
         head - at < DESCRIPTOR_SEARCH_BYTES; at -= DESCRIPTOR_ALIGN)
        if (space_word(space, at) == at && space_word(space, at + 2 * WORD) == at)
            return at;
    return 0;
}

void running_threads_read(struct heap_scan *scan)
{
    const struct process *process = scan->space->modules->process;
    scoped_vec pid_list tids = {0};
    scoped_vec thread_stack_list stacks = {0};
    memory_threads(scan->space->memory, &tids);
    thread_stacks_find(scan->space, &stacks);
    vec_each (tid, &tids) {
        struct thread_state thread = {.tid = *tid, .thread_pointer = find_thread_pointer(scan->space, *tid)};
        struct blocked_call call;
        if (thread_blocked_call(process, *tid, &call)) {
            const struct thread_stack *stack = range_find(&stacks, call.stack_pointer);
            thread.regs = registers_at(call.address, call.stack_pointer);
            thread.stack_pointer = call.stack_pointer;
            thread.thread_pointer = thread.thread_pointer
                                        ?: stack && !CPU_TLS_IS_ABOVE ? stack->descriptor
                                                                      : 0;
            thread.on_own_stack = true;
            for (size_t i = 0; i < COUNT_OF(call.syscall.args); i++)
                vec_push(&thread.registers, call.syscall.args[i]);
        }
        vec_push(&scan->threads, thread);
    }
    epoll_words_read(&scan->epoll_words, process);
}
