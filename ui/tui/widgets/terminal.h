// The terminal under curses: taking it, and giving it back on every way out.
#pragma once

#include "base/error.h"

#define KEY_CTRL(letter) ((letter)&0x1f)
#define KEY_ESCAPE 27

// Both on the inspection's thread. A byte is added to the eventfd `wake` when terminal_serve() has work.
bool terminal_open(int wake, struct error *err);
void terminal_close(void);

// Follows a change of size, and stops the program after Ctrl-Z. False if the terminal is another program's
// now, and must be left alone.
bool terminal_serve(void);
