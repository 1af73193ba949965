// Leaves the allocator by siglongjmp from a signal handler, as a timeout by alarm() does. To get there at a
// known moment, realloc faults on a block that was made unreadable. Commands:
//   jump     leaves from deep in the stack     keep       keeps 100 blocks of 1,000 bytes, from near its top
//   shallow  leaves from near its top          keep_deep  the same, from under a large buffer that is not
//   written drop     frees what was kept               nest       the handler allocates, and returns into the
//   allocator
// Its arguments may be "thread", to serve on a second one, and "altstack", for the handler.
#include "target.h"

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#define PAGE ((size_t)getpagesize())

static sigjmp_buf escape;
static char *victims[16], *faulting;
static void *kept[100];
static bool returns, on_altstack;
static char *handler_stack;
static pthread_barrier_t started; // pthread_create blocks signals for a moment, which a test would see

static void on_fault(int signal)
{
    (void)signal;
    CHECK(mprotect(faulting, PAGE, PROT_READ | PROT_WRITE) == 0);
    if (!returns)
        siglongjmp(escape, 1);
    free(keep(malloc(24)));
}

// realloc reads the block's header before it takes a lock.
NOINLINE static void fault_in_allocator(void)
{
    static size_t used;
    char *block = victims[used++];
    faulting = (char *)((uintptr_t)block / PAGE * PAGE);
    if (sigsetjmp(escape, 1))
        return;
    CHECK(mprotect(faulting, PAGE, PROT_NONE) == 0);
    CHECK(keep(realloc(block, 2 << 20)) && returns); // @realloc
}

NOINLINE static void keep_blocks(void)
{
    for (size_t i = 0; i < 100; i++)
        kept[i] = malloc(1000); // @kept
}

NOINLINE static void drop_blocks(void)
{
    for (size_t i = 0; i < 100; i++)
        free(kept[i]);
}

NOINLINE static void from_deep(void (*function)(void))
{
    char unwritten[32 << 10];
    keep(unwritten);
    function();
}

static void *serve(void *unused)
{
    CHECK(sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = 64 << 10}, NULL) == 0);
    free(keep(malloc(24)));
    pthread_barrier_wait(&started);
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        returns = is(command, "nest");
        if (is(command, "jump"))
            from_deep(fault_in_allocator);
        if (is(command, "shallow") || returns)
            fault_in_allocator();
        if (is(command, "keep"))
            keep_blocks();
        if (is(command, "keep_deep"))
            from_deep(keep_blocks);
        if (is(command, "drop"))
            from_deep(drop_blocks);
    }
    return unused;
}

int main(int argc, char **argv)
{
    char above_every_frame[64 << 10];
    bool on_thread = false;
    for (int i = 1; i < argc; i++) {
        on_thread |= is(argv[i], "thread");
        on_altstack |= is(argv[i], "altstack");
    }
    handler_stack = above_every_frame;
    for (size_t i = 0; i < 16; i++)
        victims[i] = malloc(1 << 20); // each in a mapping of its own
    struct sigaction action = {.sa_handler = on_fault, .sa_flags = on_altstack ? SA_ONSTACK : 0};
    CHECK(sigaction(SIGSEGV, &action, NULL) == 0);
    pthread_t thread;
    CHECK(pthread_barrier_init(&started, NULL, 1 + on_thread) == 0);
    if (on_thread) {
        CHECK(pthread_create(&thread, NULL, serve, NULL) == 0);
        pthread_barrier_wait(&started);
        CHECK(pthread_join(thread, NULL) == 0);
    } else {
        serve(NULL);
    }
}
