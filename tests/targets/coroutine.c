// Writes without libc, from a small stack that lies just above other data. It says whether the write was
// whole and that data intact. With `again` the reader is quick, and the writes repeat until a line comes.
// The command `protect` makes the last page of its variables inaccessible.
#include "target.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>

static char data[1 << 20];
static struct {
    char neighbour[4096], stack[4096];
} memory;
static int ends[2];
static volatile bool again, whole = true;
static char last_variable[64] __attribute__((aligned(1 << 16), section(".bss.last")));

static void write_data(void)
{
    do {
        long count = SYS_write;
        count = bare_syscall(SYS_write, ends[1], (long)data, sizeof data, 0, 0, 0);
        whole &= count == sizeof data;
    } while (again);
}

static void *run_coroutine(void *unused)
{
    ucontext_t caller, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = memory.stack, .ss_size = 128};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, write_data, 0);
    swapcontext(&caller, &coroutine);
    close(ends[1]);
    return unused;
}

static void *drain(void *unused)
{
    static char received[4096];
    while (read(ends[0], received, sizeof received) > 0)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t writer, reader;
    again = is(argv[argc - 1], "again");
    CHECK(pipe(ends) == 0 && pthread_create(&writer, NULL, run_coroutine, NULL) == 0);
    CHECK(read(ends[0], data, 1) == 1);
    bool draining = again && pthread_create(&reader, NULL, drain, NULL) == 0;
    ready();
    while (is(next_command(), "protect"))
        say("%d", mprotect(last_variable, sizeof last_variable, PROT_NONE));
    again = false;
    CHECK(draining || pthread_create(&reader, NULL, drain, NULL) == 0);
    pthread_join(reader, NULL);
    say(memcmp(memory.neighbour, data, sizeof memory.neighbour) ? "overwritten" : whole ? "whole" : "short");
    next_command();
}
