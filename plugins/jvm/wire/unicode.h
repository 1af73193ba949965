// From Java's encodings of text to UTF-8.
#pragma once

#include <stdint.h>

// Writes up to 6 bytes and a zero, and gives the new end. What UTF-8 text cannot hold becomes an escape.
char *unicode_put(char *end, uint32_t code);
// The character that two UTF-16 units make together, or 0 if they are no pair.
uint32_t unicode_pair(uint32_t high, uint32_t low);
// In place, and gives `text`, which may be NULL. The VM's names are in "modified UTF-8", which encodes each
// unit of a pair by itself.
char *unicode_from_modified(char *text);
