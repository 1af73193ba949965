// Has the symbols of a running Perl, in a version that does not exist.
#include "target.h"

const unsigned char PL_version = 99;
const unsigned short PL_interp_size = 4000;
void *PL_curinterp, *g_buffer;

void perl_construct(void);
void perl_construct(void)
{
    PL_curinterp = calloc(1, PL_interp_size);
}

int main(void)
{
    perl_construct();
    g_buffer = memset(malloc(1 << 20), 1, 1 << 20);
    ready();
    while (next_command())
        say("done");
    return 0;
}
