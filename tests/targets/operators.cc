// "round" keeps one object of 1,000 bytes and deletes ten, by the sized operator delete. With COUNTING or
// HEADER the operators are the program's own; it answers with the number of calls that they have counted.
#include "target.h"

#include <new>

static unsigned counted;

#if defined(COUNTING) || defined(HEADER)
#ifdef HEADER
constexpr size_t header_bytes = 16;
#else
constexpr size_t header_bytes = 0;
#endif

NOINLINE void *operator new(size_t size)
{
    char *block = static_cast<char *>(malloc(size + header_bytes));
    if (!block)
        throw std::bad_alloc();
    counted += !header_bytes;
    return block + header_bytes;
}

// No jump from operator delete shows where this leads.
NOINLINE static void release(void *block)
{
    free(static_cast<char *>(block) - header_bytes);
}

NOINLINE void operator delete(void *block) noexcept
{
    release(block);
}

NOINLINE void operator delete(void *block, size_t) noexcept
{
    release(block);
}
#endif

struct object {
    char bytes[1000];
};

NOINLINE static void one_round()
{
    keep(new object); // @kept
    object *objects[10];
    for (size_t i = 0; i < size_t(keep(reinterpret_cast<void *>(10))); i++)
        objects[i] = new object; // @deleted
    for (object *each : objects)
        delete static_cast<object *>(keep(each));
}

static void give_up()
{
    throw std::bad_alloc();
}

int main()
{
    free(keep(malloc(1))); // so that the linker takes malloc from an archive
    std::set_new_handler(give_up);
    ready();
    for (const char *command; (command = next_command());) {
        try {
            if (is(command, "throw"))
                keep(operator new(SIZE_MAX / 4));
            one_round();
            say("%u", counted);
        } catch (const std::bad_alloc &) {
            say("caught");
        }
    }
}
