// A heap that never rests: `movers BLOCKS BALLAST_MIB [swaps]`. Each block has exactly one pointer to it,
// which a thread keeps moving between blocks, registers, the stack, mappings of every kind, and through the
// kernel. With `swaps`, it only swaps pointers between random blocks, as fast as it can. The ballast is full
// of pointers, so that a plain scan would be long.
//
//   seed N   reseeds the moves and their pace, loses one more block of LOST_BYTES, and says how many are lost
//   stall    the longest that the thread has stood still since the last `stall`, in microseconds
//   check    says "intact" if every block is still there
//   move     moves the ballast to another address
//   share    forks a child that keeps every page shared, and ends with this process
//   ring     sets up an io_uring
//   register (built with -DUSERFAULT) registers the ballast with a userfaultfd of its own
//   open     opens a userfaultfd
#include "target.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>

#define LOST_BYTES 3000
#define SPARE_BLOCKS 256 // that can be lost
#define FILLERS 2000
#define CHAIN 4 // blocks from one slot of the table
#ifdef __aarch64__
#define PAGE 65536UL // whole pages of any size
#else
#define PAGE 4096UL
#endif
#define SHELF_BYTES (16 * PAGE)
#define SHELF_SLOTS (SHELF_BYTES / sizeof(void *))
#define USER_MODE_ONLY 1
#define KEEP_SOURCE 4 // MREMAP_DONTUNMAP

struct node {
    struct node *next;
    uint64_t mark;
};

// Places outside the table in which a chain can be kept.
enum {
    IN_DATA,
    IN_SHARED,
    IN_PRIVATE_FILE,
    IN_MOVING,
    IN_DISCARDED,
    IN_PROTECTED,
    IN_GROWING,
    SHELVES
};

static struct node **table, **shelves[SHELVES], *in_data[SHELF_SLOTS] = {(void *)1};
static size_t slots, ballast_bytes;
static char *places; // between which IN_MOVING moves
static void **ballast, *volatile spare[SPARE_BLOCKS];
static int channel[2];
static bool only_swaps;
static uint64_t state = 1;
static _Atomic uint64_t next_seed, longest_ns;
static atomic_bool check_wanted;

static uint64_t below(uint64_t limit)
{
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return (state >> 11) % limit;
}

static struct node *new_node(struct node *next)
{
    struct node *node = malloc(sizeof *node + (only_swaps ? 8 : 8 * below(12)));
    CHECK(node);
    *node = (struct node){next, 42};
    return node;
}

static void swap(struct node **a, struct node **b)
{
    struct node *held = *a;
    *a = *b;
    *b = held;
}

static struct node **any_slot(void)
{
    return &table[below(slots)];
}

static struct node **any_link(void)
{
    struct node **slot = any_slot();
    return *slot ? &(*slot)->next : slot;
}

static void swap_tails(void)
{
    struct node *a = *any_slot(), *b = *any_slot();
    for (uint64_t depth = below(CHAIN - 1); a && b && depth; depth--) {
        a = a->next;
        b = b->next;
    }
    if (a && b)
        swap(&a->next, &b->next);
}

static void replace_block(void)
{
    struct node **link = any_link(), *old = *link;
    if (!old)
        return;
    *link = new_node(old->next);
    old->next = NULL;
    free(old);
}

// Only the kernel writes to the slot that the pointer ends up in.
static void move_by_kernel(void)
{
    struct node **from = any_slot(), **to = &shelves[IN_MOVING][below(SHELF_SLOTS)];
    struct node *volatile held = *to;
    CHECK(write(channel[1], from, sizeof *from) == sizeof *from &&
          read(channel[0], to, sizeof *to) == sizeof *to);
    *from = held;
}

static void *map(void *address, size_t bytes, int protection, int flags, int fd)
{
    void *start = mmap(address, bytes, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    CHECK(start != MAP_FAILED);
    return start;
}

// Back and forth, so that it comes to addresses of which an older copy was taken.
static void move_mapping(void)
{
    char *from = (char *)shelves[IN_MOVING], *to = from == places ? places + 2 * SHELF_BYTES : places;
    CHECK(syscall(SYS_mremap, from, SHELF_BYTES, SHELF_BYTES, MREMAP_MAYMOVE | MREMAP_FIXED | KEEP_SOURCE,
                  to) == (long)to);
    shelves[IN_MOVING] = (struct node **)to;
}

static void discard_and_refill(void)
{
    struct node *held[PAGE / sizeof(void *)],
        **page = shelves[IN_DISCARDED] + below(SHELF_BYTES / PAGE) * PAGE / sizeof(void *);
    memcpy(held, page, PAGE);
    CHECK(madvise(page, PAGE, below(2) ? MADV_DONTNEED : MADV_FREE) == 0);
    memcpy(page, held, PAGE);
    explicit_bzero(held, PAGE);
}

static void swap_protected(void)
{
    CHECK(mprotect(shelves[IN_PROTECTED], SHELF_BYTES, PROT_READ | PROT_WRITE) == 0);
    swap(any_slot(), &shelves[IN_PROTECTED][below(SHELF_SLOTS)]);
    CHECK(mprotect(shelves[IN_PROTECTED], SHELF_BYTES, PROT_READ) == 0);
}

static void resize_large_block(void)
{
    size_t bytes = SHELF_BYTES * (1 + below(64));
    struct node **larger = calloc(1, bytes);
    CHECK(larger);
    memcpy(larger, shelves[IN_GROWING], SHELF_BYTES);
    explicit_bzero(shelves[IN_GROWING], SHELF_BYTES);
    free(shelves[IN_GROWING]);
    shelves[IN_GROWING] = larger;
}

static void fork_and_write(void)
{
    pid_t child = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    CHECK(child >= 0);
    if (!child) {
        memset(table, 0, PAGE);
        _exit(0);
    }
    swap_tails();
    int status;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void move_something(void)
{
    static const int plain[] = {IN_DATA, IN_SHARED, IN_PRIVATE_FILE, IN_MOVING, IN_DISCARDED, IN_GROWING};
    uint64_t choice = below(2000);
    if (choice < 1)
        fork_and_write();
    else if (choice < 4)
        move_mapping();
    else if (choice < 10)
        resize_large_block();
    else if (choice < 30)
        discard_and_refill();
    else if (choice < 50)
        swap_protected();
    else if (choice < 250)
        move_by_kernel();
    else if (choice < 900)
        replace_block();
    else if (choice < 1300)
        swap(any_slot(), &shelves[plain[below(6)]][below(SHELF_SLOTS)]);
    else
        swap_tails();
}

static size_t count_blocks(struct node **heads, size_t count)
{
    size_t blocks = 0;
    for (size_t i = 0; i < count; i++)
        for (struct node *node = heads[i]; node; node = node->next, blocks++)
            CHECK(node->mark == 42);
    return blocks;
}

static void check(void)
{
    size_t blocks = count_blocks(table, slots);
    for (int i = 0; i < SHELVES; i++)
        blocks += count_blocks(shelves[i], SHELF_SLOTS);
    CHECK(blocks == slots * CHAIN);
    say("intact");
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void *keep_moving(void *unused)
{
    // At a slow pace a page is written once in a scan, so that a write that is missed stays missed.
    const useconds_t rests_us[] = {0, 50, 500, 3000};
    for (uint64_t last_ns = now_ns(), pace = 2;;) {
        for (int i = 0; i < 64; i++)
            only_swaps ? swap_tails() : move_something();
        uint64_t seed = atomic_exchange(&next_seed, 0), ns = now_ns();
        state = seed ? seed * 0x9e3779b97f4a7c15 | 1 : state;
        pace = seed ? seed % 4 : pace;
        if (ns - last_ns > longest_ns)
            longest_ns = ns - last_ns;
        last_ns = ns;
        if (atomic_exchange(&check_wanted, false))
            check();
        if (!only_swaps && pace)
            usleep(rests_us[pace]);
    }
    return unused;
}

static void make_shelves(void)
{
    const int writable = PROT_READ | PROT_WRITE, file = memfd_create("shelf", 0);
    CHECK(ftruncate(file, SHELF_BYTES) == 0);
    in_data[0] = NULL; // it was set only to keep the array out of .bss
    shelves[IN_DATA] = in_data;
    shelves[IN_SHARED] = map(NULL, SHELF_BYTES, writable, MAP_SHARED, -1);
    shelves[IN_PRIVATE_FILE] = map(NULL, SHELF_BYTES, writable, MAP_PRIVATE, file);
    places = map(NULL, 4 * SHELF_BYTES, PROT_NONE, MAP_PRIVATE, -1);
    shelves[IN_MOVING] = map(places, SHELF_BYTES, writable, MAP_PRIVATE | MAP_FIXED, -1);
    shelves[IN_DISCARDED] = map(NULL, SHELF_BYTES, writable, MAP_PRIVATE, -1);
    shelves[IN_PROTECTED] = map(NULL, SHELF_BYTES, PROT_READ, MAP_PRIVATE, -1);
    shelves[IN_GROWING] = calloc(1, SHELF_BYTES);
}

// Its pointers alternate between two blocks that are far apart, which a forecast takes for cache misses.
static void make_ballast(size_t bytes)
{
    static void *volatile fillers[FILLERS];
    void *lowest = NULL, *highest = NULL;
    for (size_t i = 0; i < FILLERS; i++) {
        CHECK((fillers[i] = calloc(1, 1000)));
        lowest = lowest && lowest < fillers[i] ? lowest : fillers[i];
        highest = highest > fillers[i] ? highest : fillers[i];
    }
    ballast_bytes = bytes + PAGE;
    ballast = map(NULL, ballast_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
    for (size_t i = 0; i < bytes / sizeof *ballast; i++)
        ballast[i] = i % 2 ? lowest : highest;
}

static NOINLINE void make_blocks(void)
{
    for (size_t i = 0; i < SPARE_BLOCKS; i++)
        memset(spare[i] = malloc(LOST_BYTES), 'x', LOST_BYTES);
    CHECK((table = calloc(slots, sizeof *table)));
    for (size_t i = 0; i < slots * CHAIN; i++)
        table[i / CHAIN] = new_node(table[i / CHAIN]);
}

static NOINLINE void wipe_stack(void)
{
    char below_us[16384];
    explicit_bzero(below_us, sizeof below_us);
}

static int open_userfaultfd(void)
{
    int fd = (int)syscall(SYS_userfaultfd, USER_MODE_ONLY);
    CHECK(fd >= 0);
    return fd;
}

#ifdef USERFAULT
#include <linux/userfaultfd.h>

static void register_ballast(void)
{
    int fd = open_userfaultfd();
    struct uffdio_register request = {.range = {(uintptr_t)ballast, PAGE},
                                      .mode = UFFDIO_REGISTER_MODE_MISSING};
    CHECK(ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) == 0);
    CHECK(ioctl(fd, UFFDIO_REGISTER, &request) == 0);
}
#else
static void register_ballast(void)
{
    CHECK(!"built with -DUSERFAULT");
}
#endif

static void move_ballast(void)
{
    void *to = map(NULL, ballast_bytes, PROT_NONE, MAP_PRIVATE, -1);
    CHECK((ballast = mremap(ballast, ballast_bytes, ballast_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to)) == to);
}

static void share_pages(void)
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    if (syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0) == 0)
        _exit(close(ends[1]) || read(ends[0], ends, 1));
}

static void obey(const char *command)
{
    static size_t lost;
    if (strncmp(command, "seed ", 5) == 0) {
        CHECK(lost < SPARE_BLOCKS);
        next_seed = strtoull(command + 5, NULL, 10);
        spare[lost++] = NULL;
        say("%zu", lost);
    } else if (is(command, "stall")) {
        say("%lu", atomic_exchange(&longest_ns, 0) / 1000);
    } else if (is(command, "check")) {
        check_wanted = true;
    } else if (is(command, "ring")) {
        say(syscall(SYS_io_uring_setup, 1, (char[256]){0}) < 0 ? "refused" : "done");
    } else {
        if (is(command, "open"))
            open_userfaultfd();
        else if (is(command, "move"))
            move_ballast();
        else if (is(command, "share"))
            share_pages();
        else
            register_ballast();
        say("done");
    }
}

int main(int argc, char **argv)
{
    CHECK(argc >= 3 && pipe(channel) == 0);
    slots = strtoul(argv[1], NULL, 10) / CHAIN;
    only_swaps = argc > 3;
    make_blocks();
    make_shelves();
    make_ballast(strtoul(argv[2], NULL, 10) << 20);
    wipe_stack();
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, keep_moving, NULL) == 0);
    while (!longest_ns) // until then the thread may have every signal blocked
        usleep(100);
    ready();
    for (const char *command; (command = next_command());)
        obey(command);
    _exit(0);
}
