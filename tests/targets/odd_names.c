// Allocates under a function and a file whose names are markup, quotes and terminal controls.
#include "target.h"

#line 1 "/src/</script><img src=x onerror=\"document.title='run'\">;'&\\\033[31m\377.c"
NOINLINE static void allocate(void) __asm__("\"_Z12<b>bold;</b>\"");

NOINLINE static void allocate(void)
{
    keep(malloc(4242));
}

int main(void)
{
    ready();
    for (; next_command(); say("done"))
        allocate();
}
