// A process in the odd state that its argument names. Each command makes it allocate 1000 bytes, then it says
// "done".
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

NOINLINE static void *serve(void *unused)
{
    for (ready(); next_command(); say("done"))
        keep(malloc(1000)); // @serve
    exit(unused != NULL);
}

static void *nothing(void *unused)
{
    free(keep(malloc(1)));
    return unused;
}

static void *breed(void *unused)
{
    for (pthread_t thread;;)
        CHECK(pthread_create(&thread, NULL, nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
    return unused;
}

static void *stay_in_vfork(void *unused)
{
    if (vfork() == 0) {                   // NOLINT
        prctl(PR_SET_PDEATHSIG, SIGKILL); // NOLINT
        for (;;)
            syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
    }
    return unused;
}

// mmap and munmap need no thread pointer, as long as they succeed.
static int raw_thread(void *without_pointer)
{
    if (without_pointer)
#ifdef __aarch64__
        __asm__ volatile("msr tpidr_el0, xzr");
#else
        bare_syscall(SYS_arch_prctl, 0x1002, 0, 0, 0, 0, 0);
#endif
    for (;;)
        munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    return 0;
}

static void start_raw_threads(void)
{
    static char stacks[3][65536] __attribute__((aligned(16)));
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096); // binds them now
    for (long i = 0; i < 3; i++)
        CHECK(clone(raw_thread, stacks[i] + sizeof stacks[i],
                    CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD, (void *)(i / 2)) > 0);
}

static void limit(int resource, rlim_t value)
{
    CHECK(setrlimit(resource, &(struct rlimit){value, value}) == 0);
}

int main(int argc, char **argv)
{
    const char *state = argv[argc - 1];
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 16384);
    free(keep(malloc(1)));
    if (is(state, "leaderless") || is(state, "small-stack")) {
        pthread_create(&thread, is(state, "leaderless") ? NULL : &small, serve, NULL);
        is(state, "leaderless") ? pthread_exit(NULL) : (void)pthread_join(thread, NULL);
    }
    if (is(state, "breeding") || is(state, "vfork"))
        pthread_create(&thread, NULL, is(state, "vfork") ? stay_in_vfork : breed, NULL);
    if (is(state, "raw-threads"))
        start_raw_threads();
    if (is(state, "locked"))
        CHECK(mlockall(MCL_FUTURE) == 0);
    if (is(state, "address-space") || is(state, "no-address-space"))
        limit(RLIMIT_AS, is(state, "address-space") ? 100 << 20 : 6 << 20);
    if (is(state, "file-size"))
        limit(RLIMIT_FSIZE, 0);
    if (is(state, "no-descriptor"))
        limit(RLIMIT_NOFILE, 3);
    if (is(state, "chroot"))
        CHECK(chroot(".") == 0);
    if (is(state, "undumpable"))
        prctl(PR_SET_DUMPABLE, 0);
    if (is(state, "renamed"))
        prctl(PR_SET_NAME, "a) b\n\033[31m\xff=");
    serve(NULL);
}
