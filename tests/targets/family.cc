// Every way to allocate, each once, with a size that tells which it was. "take", then "give".
#include "target.h"

#include <dlfcn.h>
#include <malloc.h>
#include <new>

struct alignas(64) aligned {
    char bytes[1088];
};

static void *blocks[32];
static size_t count;
static void *objects[8];

static void hold(void *block)
{
    CHECK(block && errno == 4242);
    blocks[count++] = block;
}

NOINLINE static void take()
{
    volatile size_t huge = SIZE_MAX / 4;
    void *block = nullptr;
    errno = 4242;
    hold(malloc(1001));
    hold(calloc(2, 501));
    hold(realloc(keep(nullptr), 1003));
    hold(realloc(malloc(11), 100004)); // it moves
    hold(reallocarray(nullptr, 5, 201));
    CHECK(posix_memalign(&block, 64, 1006) == 0);
    hold(block);
    hold(aligned_alloc(16, 1008));
    hold(memalign(32, 1009));
    hold(valloc(1010));
    hold(strdup("twelve bytes"));
    hold(malloc(0));
    hold(block = malloc(1012));
    CHECK(!realloc(block, huge) && !malloc(huge) && !calloc(huge, huge)); // failures change nothing
    CHECK(posix_memalign(&block, 3, 64) == EINVAL);
    free(realloc(malloc(12), 0));
    objects[0] = operator new(1013);
    objects[1] = operator new[](1014);
    objects[2] = operator new(1015, std::nothrow);
    objects[3] = operator new[](1016, std::nothrow);
    objects[4] = new aligned;
    objects[5] = operator new[](1152, std::align_val_t(128));
}

NOINLINE static void give()
{
    while (count)
        free(blocks[--count]);
    operator delete(objects[0], 1013);
    operator delete[](objects[1]);
    operator delete(objects[2], std::nothrow);
    operator delete[](objects[3], 1016);
    delete static_cast<aligned *>(objects[4]);
    operator delete[](objects[5], std::align_val_t(128));
}

// The allocator's own calls, where it has them.
NOINLINE static void extended()
{
    auto find = [](const char *name) { return reinterpret_cast<void *(*)(...)>(dlsym(RTLD_DEFAULT, name)); };
    bool jemalloc = getenv("JEMALLOC");
    void *block = find(jemalloc ? "mallocx" : "mi_zalloc")(size_t{2001}, 0);
    block = find(jemalloc ? "rallocx" : "mi_rezalloc")(block, size_t{9002}, 0);
    find(jemalloc ? "sdallocx" : "mi_free_size")(block, size_t{9002}, 0);
}

int main()
{
    ready();
    for (const char *command; (command = next_command());) {
        bool caught = false;
        if (is(command, "take"))
            take();
        if (is(command, "give"))
            give();
        if (is(command, "extended"))
            extended();
        try {
            if (is(command, "throw"))
                keep(operator new(SIZE_MAX / 4));
        } catch (const std::bad_alloc &) {
            caught = true;
        }
        say(caught ? "caught" : "done");
    }
}
