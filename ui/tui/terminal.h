// The terminal under curses: taking it, and giving it back on every way out.
#pragma once

#include "base/error.h"

#include <stddef.h>

#define KEY_CTRL(letter) ((letter)&0x1f)
#define KEY_ESCAPE 27

// How far a key moves a selection; 0 for a key that does not.
long key_rows(int key, size_t page);

// Both on the inspection's thread. A byte is added to the eventfd `wake` when terminal_serve() has work.
bool terminal_open(int wake, struct error *err);
void terminal_close(void);

// Follows a change of size, and stops the program after Ctrl-Z. False if the terminal is another program's
// now, and must be left alone.
bool terminal_serve(void);
