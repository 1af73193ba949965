// Two variables hold as many full vectors, whose buffers were allocated in turn. Where blocks lie back to
// back, each vector's end is the start of one of the other's.
#include "target.h"

#include <vector>

#define VECTORS 2000

std::vector<std::vector<long>> g_even, g_odd;

int main()
{
    g_even.reserve(VECTORS);
    g_odd.reserve(VECTORS);
    for (int i = 0; i < VECTORS; i++) {
        g_even.emplace_back(32, 1);
        g_odd.emplace_back(32, 1);
    }
    ready();
    while (next_command())
        say("done");
}
