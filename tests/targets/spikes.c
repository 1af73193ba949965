// Spikes that are over before the answer is given. Each command is a word and a number.
//   report N     N blocks of 1000 bytes, all freed again
//   scratch N    the same, from another site
//   cache N      N more blocks of 500 bytes that stay
//   drop 0       frees those
//   swap N       N blocks of 1000 bytes that are replaced one by one from another site, then one block more
//   recurse N    N blocks of 1000 bytes at each of 8 depths of a recursion
//   map N        a mapping of N pages that lasts as long as a report of 1000 blocks
//   threads N    4 threads hold N blocks of 1000 bytes each at one moment, and free each other's
//   churn N      starts, or with 0 ends, 4 threads that keep making reports of up to N blocks
//   die N        N blocks of 1000 bytes, then SIGKILL
//   fork N       a child that makes a report and exits; answers with its pid
// The commands may also be given as arguments.
#include "target.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define THREADS 4

struct link {
    struct link *next;
};

static struct link *cache, *lists[THREADS];
static pthread_t threads[THREADS];
static pthread_barrier_t barrier;
static atomic_long amount;

static struct link *push(struct link *list, struct link *block)
{
    block->next = list;
    return block;
}

static struct link *pop(struct link *list)
{
    struct link *next = list->next;
    free(list);
    return next;
}

NOINLINE static void release(struct link *list)
{
    while (list)
        list = pop(list);
}

NOINLINE static struct link *build_report(long count)
{
    struct link *list = NULL;
    while (count--)
        list = push(list, malloc(1000)); // @report
    return list;
}

NOINLINE static struct link *build_scratch(long count)
{
    struct link *list = NULL;
    while (count--)
        list = push(list, malloc(1000)); // @scratch
    return list;
}

NOINLINE static void fill_cache(long count)
{
    while (count--)
        cache = push(cache, malloc(500)); // @cache
}

NOINLINE static void swap(long count)
{
    struct link *old = build_report(count), *new = NULL;
    while (old) {
        old = pop(old);
        new = push(new, malloc(1000)); // @swapped
    }
    release(push(new, malloc(100000))); // @last
}

NOINLINE static void recurse(long count, int depth)
{
    struct link *list = NULL;
    for (long i = 0; i < count; i++)
        list = push(list, malloc(1000)); // @recursion
    if (depth > 1)
        recurse(count, depth - 1);
    release(list);
}

NOINLINE static void map(size_t size)
{
    void *mapping = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); // @mapping
    release(build_report(1000));
    CHECK(munmap(mapping, size) == 0);
}

static void *hold_together(void *index)
{
    lists[(long)index] = build_report(amount);
    pthread_barrier_wait(&barrier);
    release(lists[((long)index + 1) % THREADS]);
    return NULL;
}

static void *churn(void *index)
{
    for (long round = (long)index, most; (most = amount); round++)
        release(build_report(1 + round * 7919 % most));
    return NULL;
}

static void start_threads(void *(*work)(void *))
{
    for (long i = 0; i < THREADS; i++)
        CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
}

static void join_threads(void)
{
    for (long i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static pid_t report_in_child(long count)
{
    pid_t child = fork();
    if (!child) {
        release(build_report(count));
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
    return child;
}

NOINLINE static pid_t obey(const char *command)
{
    char word[16];
    long count = 0;
    CHECK(sscanf(command, "%15s %ld", word, &count) == 2);
    if (is(word, "report")) {
        release(build_report(count));
    } else if (is(word, "scratch")) {
        release(build_scratch(count));
    } else if (is(word, "cache")) {
        fill_cache(count);
    } else if (is(word, "drop")) {
        release(cache);
        cache = NULL;
    } else if (is(word, "swap")) {
        swap(count);
    } else if (is(word, "recurse")) {
        recurse(count, 8);
    } else if (is(word, "map")) {
        map((size_t)count * (size_t)getpagesize());
    } else if (is(word, "threads")) {
        amount = count;
        start_threads(hold_together);
        join_threads();
    } else if (is(word, "churn")) {
        amount = count;
        count ? start_threads(churn) : join_threads();
    } else if (is(word, "die")) {
        keep(build_report(count));
        raise(SIGKILL);
    } else {
        CHECK(is(word, "fork"));
        return report_in_child(count);
    }
    return 0;
}

int main(int argc, char **argv)
{
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 1; i < argc; i++)
        obey(argv[i]);
    ready();
    for (const char *command; (command = next_command());)
        say("%d", obey(command));
}
