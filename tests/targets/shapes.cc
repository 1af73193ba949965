// C++ names, and the containers between a program's line and malloc.
#include "target.h"

#include <map>
#include <string>
#include <vector>

namespace shop
{
template <typename T> struct basket {
    std::vector<T> items;
    std::map<int, std::string> labels;

    NOINLINE void fill()
    {
        items.resize(1000);                // @vector
        labels[1] = std::string(300, 'x'); // @string
    }
};
} // namespace shop

int main()
{
    for (ready(); next_command(); say("done"))
        (new shop::basket<long>)->fill(); // @new
}
