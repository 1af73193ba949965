// Takes memory as fast as it can. Each command has a number:
//   small N     N MiB in blocks of 24 bytes, which take 32 each; a quarter of them from a second line
//   large N     N MiB in blocks of 1 MiB, touched          reserve N   the same, untouched
//   free N      the newest N MiB of the small blocks       pages N     N pages, touched
//   children N  N children that each do `small 20`         threads N   N threads that each keep 100 blocks
//   stacks N    a block from each of N different stacks; `mapping-stacks N`, a mapping
//   busy N      N threads that each keep replacing 300,000 blocks; `rest` has them free all, and end
#include "target.h"

#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BLOCKS_A_MIB 32768

static void **newest;

NOINLINE static void fill(long mib)
{
    for (long i = 0; i < mib * BLOCKS_A_MIB; i++) {
        void **block;
        if (i % 4)
            block = keep(malloc(24)); // @most
        else
            block = malloc(24); // @some
        *block = newest;
        newest = block;
    }
}

static void release(long mib)
{
    for (long i = 0; i < mib * BLOCKS_A_MIB; i++) {
        void **next = *newest;
        free(newest);
        newest = next;
    }
}

static void take_large(long mib, bool touch)
{
    for (long i = 0; i < mib; i++) {
        char *block = keep(malloc((1 << 20) - 4096)); // @large
        CHECK(block);
        if (touch)
            memset(block, 1, (1 << 20) - 4096);
    }
}

// Each says that it is full, and ends with its parent.
static void start_children(long count)
{
    int full[2];
    char byte = 0;
    CHECK(pipe(full) == 0);
    for (long i = 0; i < count; i++) {
        if (fork() != 0)
            continue;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        fill(20);
        CHECK(write(full[1], &byte, 1) == 1 && close(full[1]) == 0);
        for (;;)
            pause();
    }
    close(full[1]);
    for (long i = 0; i < count; i++)
        CHECK(read(full[0], &byte, 1) == 1);
}

static pthread_barrier_t all_done;

static void *keep_blocks(void *unused)
{
    for (volatile int i = 0; i < 200; i++) { // not unrolled: one call, one site
        void *block = keep(malloc(10));      // @thread
        if (i % 2)
            free(block);
    }
    pthread_barrier_wait(&all_done);
    for (;;)
        pause();
    return unused;
}

static void start_threads(long count)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK(pthread_attr_setstacksize(&small, PTHREAD_STACK_MIN < 32768 ? 32768 : PTHREAD_STACK_MIN) == 0);
    pthread_barrier_init(&all_done, NULL, (unsigned)count + 1);
    for (long i = 0; i < count; i++)
        CHECK(pthread_create(&(pthread_t){0}, &small, keep_blocks, NULL) == 0);
    pthread_barrier_wait(&all_done);
}

static pthread_t busy[8];
static long busy_count;
static volatile bool resting;

// Inlined, it would make the compiler copy the call that follows it.
static NOINLINE void *free_if(bool frees, void *block)
{
    if (frees)
        free(block);
    return frees ? NULL : block;
}

static void *replace_blocks(void *unused)
{
    enum {
        COUNT = 300000
    };
    void **blocks =
        mmap(NULL, COUNT * sizeof *blocks, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (uint64_t round = 0; !resting; round++) {
        size_t slot = round * 7919 % COUNT;
        blocks[slot] = realloc(free_if(round % 3, blocks[slot]), 24); // @busy
        if (round == COUNT)
            pthread_barrier_wait(&all_done);
    }
    for (size_t slot = 0; slot < COUNT; slot++)
        free(blocks[slot]);
    return unused;
}

static void set_busy(long count)
{
    resting = !count;
    if (count)
        pthread_barrier_init(&all_done, NULL, (unsigned)count + 1);
    for (; busy_count < count; busy_count++)
        CHECK(pthread_create(&busy[busy_count], NULL, replace_blocks, NULL) == 0);
    if (count)
        pthread_barrier_wait(&all_done);
    while (busy_count > count)
        pthread_join(busy[--busy_count], NULL);
}

static bool maps;

// No run of frames repeats for long, which would be folded.
NOINLINE static void branch(long path, int depth)
{
    if (!depth && maps)
        munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
    else if (!depth)
        keep(malloc(1000));
    else if (path % 2)
        branch(path / 2, depth - 1), keep(&path);
    else
        branch(path / 2, depth - 1), keep(&depth);
}

int main(void)
{
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        long number = strtol(strchr(command, ' ') ?: "", NULL, 10);
        maps = strstr(command, "mapping");
        if (strstr(command, "small"))
            fill(number);
        else if (strstr(command, "free"))
            release(number);
        else if (strstr(command, "large") || strstr(command, "reserve"))
            take_large(number, strstr(command, "large"));
        else if (strstr(command, "pages"))
            memset(keep(malloc((size_t)number * 4096)), 1, (size_t)number * 4096);
        else if (strstr(command, "children"))
            start_children(number);
        else if (strstr(command, "threads"))
            start_threads(number);
        else if (strstr(command, "busy") || is(command, "rest"))
            set_busy(number);
        else if (strstr(command, "stacks"))
            for (long path = 0; path < number; path++)
                branch(path, 15);
#ifdef LOCK
        else if (is(command, "lock"))
            CHECK(LOCK == 0);
#endif
    }
    int status = 0;
    CHECK(waitpid(-1, &status, WNOHANG) <= 0); // no child was killed
}
