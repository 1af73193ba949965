// Calls malloc(), but nothing that frees. Linked with musl, it gets a malloc that keeps no account of blocks.
#include "target.h"

int main(void)
{
    for (int i = 0; i < 10000; i++)
        keep(memset(malloc(100), 1, 100));
    ready();
    for (char byte; read(STDIN_FILENO, &byte, 1) > 0;)
        continue;
}
