// Loses known objects before it is ready, and keeps others alive in every awkward way.
// Each class has a size that malloc does not round up. With the argument "plain" it leaves out what other
// leak checkers do not follow.
#include "target.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/mman.h>

namespace shop
{

struct Base {
    virtual ~Base() = default;
};

struct Order : Base { // 56 bytes
    char *note = nullptr;
    long fields[5] = {};
};

struct Link : Base { // 24 bytes
    Link *next = nullptr;
    long value = 0;
};

struct Other {
    virtual ~Other() = default;
};

template <int tag> struct Kept : Base, Other { // 40 bytes
    void *next = nullptr;
    long fields[2] = {};
};

} // namespace shop

using namespace shop;

Kept<0> *chain;
static void *volatile held[8];
static __thread void *volatile in_tls;
static pthread_barrier_t parked;

NOINLINE static void scrub()
{
    char frame[64 * 1024];
    keep(memset(frame, 0, sizeof frame));
    scrub_registers();
}

NOINLINE static void lose_orders(int count)
{
    for (int i = 0; i < count; i++) {
        Order *order = new Order;                                            // @order
        order->note = strcpy(new char[100], "a secret note about an order"); // @note
        keep(order);
    }
}

NOINLINE static void lose_ring()
{
    Link *first = new Link, *last = first;
    for (int i = 1; i < 50; i++)
        last = last->next = new Link;
    last->next = first;
    keep(first);
}

// Freed blocks, in the thread's cache and in fast bins, are not lost.
NOINLINE static void free_some()
{
    void *blocks[40];
    for (void *&block : blocks)
        block = keep(malloc(72));
    for (void *block : blocks)
        free(block);
}

// The pointer is only in r15, or only in xmm5, while the thread sleeps.
static void *park(void *vector)
{
    uintptr_t hidden = vector ? ~(uintptr_t) new Kept<1> : ~(uintptr_t) new Kept<2>;
    in_tls = new Kept<3>;
    hidden = (uintptr_t)keep((void *)hidden);
    pthread_barrier_wait(&parked);
    scrub();
#ifdef __aarch64__
#define PAUSE "1: mov x8, #73; mov x0, #0; mov x1, #0; mov x2, #0; mov x3, #0; svc #0; b 1b"
    if (vector)
        __asm__ volatile("mvn %0, %0; fmov d5, %0; mov %0, #0;" PAUSE : "+r"(hidden));
    __asm__ volatile("mvn x27, %0;" PAUSE : : "r"(hidden));
#else
    if (vector)
        __asm__ volatile("not %0; movq %0, %%xmm5; xor %0, %0; 1: mov $34, %%eax; syscall; jmp 1b"
                         : "+d"(hidden));
    __asm__ volatile("mov %0, %%r15; not %%r15; 1: mov $34, %%eax; syscall; jmp 1b" : : "d"(hidden));
#endif
    return nullptr;
}

static void **page(int flags)
{
    void *start = mmap(nullptr, 4096, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED);
    return (void **)start;
}

NOINLINE static void keep_plainly()
{
    chain = new Kept<0>;
    chain->next = new Kept<4>;
    ((Kept<4> *)chain->next)->next = new Kept<5>;
    held[0] = (char *)new Kept<6> + 39;
    held[1] = static_cast<Other *>(new Kept<7>);
    held[2] = new Link[5];
    held[3] = calloc(1, 5000);
    in_tls = new Kept<8>;
}

NOINLINE static void keep_awkwardly()
{
    page(MAP_PRIVATE)[7] = new Kept<9>;
    page(MAP_SHARED)[7] = new Kept<10>;
    void **sealed = page(MAP_PRIVATE), **unforked = page(MAP_PRIVATE);
    sealed[7] = new Kept<11>;
    unforked[7] = new Kept<12>;
    CHECK(mprotect(sealed, 4096, PROT_NONE) == 0 && madvise(unforked, 4096, MADV_DONTFORK) == 0);
    held[4] = (void *)((uintptr_t) new Kept<13> | 0xfffcUL << 48);
    epoll_event event = {.events = EPOLLIN, .data = {.ptr = new Kept<14>}};
    CHECK(epoll_ctl(epoll_create1(0), EPOLL_CTL_ADD, STDIN_FILENO, &event) == 0);
    pthread_t thread;
    pthread_barrier_init(&parked, nullptr, 3);
    CHECK(pthread_create(&thread, nullptr, park, nullptr) == 0 &&
          pthread_create(&thread, nullptr, park, &parked) == 0);
    pthread_barrier_wait(&parked);
}

static void *lose_and_end(void *)
{
    lose_orders(100);
    return nullptr;
}

int main(int argc, char **)
{
    pthread_t thread;
    keep_plainly();
    if (argc == 1)
        keep_awkwardly();
    lose_orders(900);
    lose_ring();
    CHECK(pthread_create(&thread, nullptr, lose_and_end, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
    free_some();
    scrub();
    ready();
    for (const char *command; (command = next_command()); say("done")) {
        if (is(command, "lose"))
            lose_orders(30);
        scrub();
    }
}
