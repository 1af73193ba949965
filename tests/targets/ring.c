// io_uring. `worker` has the kernel start a thread of its own, and then serves allocations. `wait` submits
// one request and waits for two completions, the second of which comes with a line of input.
#include "target.h"

#include <linux/io_uring.h>
#include <linux/time_types.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static struct io_uring_params params;
static int ring;
static char *queues;

static unsigned *field(unsigned offset)
{
    return (unsigned *)(queues + offset);
}

static void queue(struct io_uring_sqe request)
{
    static struct io_uring_sqe *requests;
    requests = requests ?: mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);
    unsigned tail = *field(params.sq_off.tail);
    requests[tail] = request;
    field(params.sq_off.array)[tail] = tail;
    __atomic_store_n(field(params.sq_off.tail), tail + 1, __ATOMIC_RELEASE);
}

static long enter(unsigned submit, unsigned complete)
{
    return syscall(SYS_io_uring_enter, ring, submit, complete, complete ? IORING_ENTER_GETEVENTS : 0, NULL,
                   0);
}

NOINLINE static void serve(void)
{
    keep(malloc(1000)); // @serve
}

int main(int argc, char **argv)
{
    static void *volatile held;
    held = malloc(1); // `leaks` refuses an empty heap
    CHECK(held);
    ring = (int)syscall(SYS_io_uring_setup, 8, &params);
    if (ring < 0) {
        say("no io_uring");
        return 0;
    }
    queues = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQ_RING);
    if (is(argv[argc - 1], "worker")) {
        // The timer's end starts the worker while this thread is in no system call, and so is the worker.
        struct __kernel_timespec soon = {.tv_nsec = 1000000};
        queue((struct io_uring_sqe){
            .opcode = IORING_OP_TIMEOUT, .flags = IOSQE_IO_HARDLINK, .addr = (uintptr_t)&soon, .len = 1});
        queue((struct io_uring_sqe){.opcode = IORING_OP_FSYNC, .fd = memfd_create("file", 0)});
        CHECK(enter(2, 0) == 2);
        while (__atomic_load_n(field(params.cq_off.tail), __ATOMIC_ACQUIRE) < 2)
            continue;
        for (ready(); next_command(); say("done"))
            serve();
        return 0;
    }
    queue((struct io_uring_sqe){.opcode = IORING_OP_NOP});
    queue((struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD, .fd = STDIN_FILENO, .poll_events = POLLIN});
    unsigned later = is(argv[argc - 1], "submit-and-wait") ? 2 : 0;
    CHECK(later || enter(2, 0) == 2);
    ready();
    CHECK(enter(later, 2) == later);
    say("%u completions", *field(params.cq_off.tail));
}
