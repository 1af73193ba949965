// A large heap for the benchmark: `graph BLOCKS tree|list [FREED]`, with one block in a hundred lost.
// In a tree each block points at its parent and two children; a list is doubly linked. Either lies in memory
// in random order, the worst for a scan. FREED more blocks lie among them, and were freed in random order.
#include "target.h"

#include <sys/mman.h>

struct node {
    struct node *links[3];
};

static struct node *volatile root;

int main(int argc, char **argv)
{
    CHECK(argc == 3 || argc == 4);
    size_t count = strtoul(argv[1], NULL, 10), kept = count - count / 100, fan = is(argv[2], "tree") ? 2 : 1;
    size_t all = count + (argc == 4 ? strtoul(argv[3], NULL, 10) : 0);
    struct node **nodes =
        mmap(NULL, all * sizeof *nodes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(nodes != MAP_FAILED);
    for (size_t i = 0; i < all; i++) {
        size_t other = (size_t)random() % (i + 1);
        nodes[i] = nodes[other];
        nodes[other] = calloc(1, sizeof(struct node) + i % 3 * 16);
    }
    for (size_t i = count; i < all; i++)
        free(nodes[i]);
    for (size_t i = 1; i < kept; i++) {
        nodes[i]->links[2] = nodes[(i - 1) / fan];
        nodes[(i - 1) / fan]->links[(i - 1) % fan] = nodes[i];
    }
    root = nodes[0];
    CHECK(munmap(nodes, all * sizeof *nodes) == 0);
    ready();
    while (next_command())
        say("done");
}
