// A library to load and unload. NAME and ROOM tell builds of it apart, by name and by unwind rule.
#include "target.h"

#ifndef NAME
#define NAME plugin_work
#define ROOM 16
#endif

NOINLINE static void NAME(void)
{
    char room[ROOM];
    keep(room);
    keep(malloc(ROOM));
}

void entry(void);

void entry(void)
{
    NAME();
}
