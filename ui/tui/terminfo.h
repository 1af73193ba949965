// Starting curses where the terminal has no description, as in most containers.
#pragma once

#include <curses.h>

// As newterm() on the standard streams. A terminal that the machine does not know, but that is of a common
// family, gets a description that the program carries. Call it while there is no other thread that reads the
// environment.
SCREEN *terminfo_new_screen(void);
