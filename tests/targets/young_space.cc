// After its first command, maps 4 MB a second in a function named as V8's that enlarges the young generation,
// and as much in another.
#include "target.h"

#include <chrono>
#include <poll.h>
#include <sys/mman.h>

#define MAP_PAGE() keep(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))

namespace v8::internal
{
struct SemiSpace {
    NOINLINE static void GrowTo()
    {
        MAP_PAGE();
    }
};

struct OldSpace {
    NOINLINE static void Expand()
    {
        MAP_PAGE();
        keep(NULL); // so that the compiler does not merge the two functions
    }
};
} // namespace v8::internal

int main()
{
    using namespace std::chrono;
    ready();
    next_command();
    say("ok");
    pollfd input = {STDIN_FILENO, POLLIN, 0};
    for (auto due = steady_clock::now(); !poll(&input, 1, 1);) {
        for (; due < steady_clock::now(); due += milliseconds(1)) {
            v8::internal::SemiSpace::GrowTo();
            v8::internal::OldSpace::Expand();
        }
    }
}
