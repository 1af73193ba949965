// Allocations under awkward frames. Each has a size of its own.
#include "target.h"

#include <alloca.h>
#include <dlfcn.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

NOINLINE static void leaf(size_t size)
{
    keep(malloc(size));
}

NOINLINE static void with_alloca(size_t room, size_t size)
{
    keep(alloca(room));
    leaf(size);
}

NOINLINE static void realigned(size_t room)
{
    char wide[64] __attribute__((aligned(64)));
    keep(wide);
    keep(alloca(room));
    with_alloca(room, 102);
}

static void handler(int signal)
{
    leaf(signal == SIGUSR1 ? 103 : 104); // NOLINT: raise() runs it at a known place
}

NOINLINE static void interrupted(int signal)
{
    raise(signal);
}

static void coroutine(void)
{
    leaf(105);
}

// Its stack ends at a page that cannot be read.
NOINLINE static void run_coroutine(void)
{
    static ucontext_t home, away;
    size_t page = (size_t)getpagesize();
    char *stack = mmap(NULL, 5 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + 4 * page, page, PROT_NONE);
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = 4 * page};
    away.uc_link = &home;
    makecontext(&away, coroutine, 0);
    swapcontext(&home, &away);
    munmap(stack, 5 * page);
}

// It calls its second argument with a wild frame pointer.
NOINLINE static void run_jitted(void)
{
#ifdef __aarch64__ // stp x29, x30, [sp, #-16]!; mov x29, #-8; blr x1; ldp x29, x30, [sp], #16; ret
    static const uint32_t code[] = {0xa9bf7bfd, 0x928000fd, 0xd63f0020, 0xa8c17bfd, 0xd65f03c0};
#else // push %rbp; mov $-8, %rbp; call *%rsi; pop %rbp; ret
    static const unsigned char code[] = {0x55, 0x48, 0xc7, 0xc5, 0xf8, 0xff,
                                         0xff, 0xff, 0xff, 0xd6, 0x5d, 0xc3};
#endif
    static void *page;
    page = page ?: mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    __builtin___clear_cache(page, (char *)page + sizeof code);
    ((void (*)(size_t, void (*)(size_t)))page)(106, leaf);
}

NOINLINE static void recurse(int depth)
{
    depth ? recurse(depth - 1) : leaf(107);
}

// It answers with the address of the library's function.
NOINLINE static void *use_library(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*entry)(void) = (void (*)(void))dlsym(library, "entry");
    entry();
    CHECK(dlclose(library) == 0);
    return (void *)entry;
}

int main(void)
{
    static char other_stack[65536];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    ready();
    for (const char *command; (command = next_command());) {
        if (command[0] == '/') {
            say("%p", use_library(command));
            continue;
        }
        for (volatile int round = 1; round <= 5; round++) {
            with_alloca((size_t)round * 160, 101);
            realigned((size_t)round * 48);
            interrupted(SIGUSR1);
            interrupted(SIGUSR2);
            run_coroutine();
            run_jitted();
            recurse(round);
        }
        say("done");
    }
}
