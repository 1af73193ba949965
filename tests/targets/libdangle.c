// Loaded into Perl, it points the thread's interpreter, or without threads the current statement, at a page,
// as a freed one would be, and then has that page go away in each way that libc offers. Every allocation
// makes the script reader follow the pointer.
#include "target.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>

#define PAGE ((long)getpagesize())

static void **statement;
static pthread_key_t *key;

static void point_at(void *page)
{
    if (statement)
        *statement = page;
    else
        pthread_setspecific(*key, page);
    free(keep(malloc(24)));
}

static void *new_page(void)
{
    void *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    point_at(page);
    return page;
}

static void *take_away(const char *how)
{
    if (is(how, "brk")) {
        char *page = (char *)(((uintptr_t)sbrk(3 * PAGE) + PAGE) & -PAGE);
        point_at(page);
        CHECK(sbrk(-3 * PAGE) != (void *)-1);
        return page;
    }
    void *page = new_page();
    if (is(how, "mprotect"))
        CHECK(mprotect(page, PAGE, PROT_NONE) == 0);
    else if (is(how, "mmap"))
        CHECK(mmap(page, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == page);
    else
        CHECK(munmap(page, PAGE) == 0);
    return page;
}

__attribute__((constructor)) static void dangle(void)
{
    key = dlsym(RTLD_DEFAULT, "PL_thr_key");
    statement = dlsym(RTLD_DEFAULT, "PL_curcop");
    void *original = statement ? *statement : pthread_getspecific(*key);
    point_at(take_away(getenv("DANGLE") ?: ""));
    point_at(original);
}
