// Text that came from outside: making it safe to show, measuring it, matching it.
#pragma once

#include <stdbool.h>
#include <stddef.h>

// A new string of valid UTF-8: each byte that is not becomes `\xNN`.
char *text_valid(const char *text);
// The same, and control characters (C0, C1, bidirectional overrides) are spelled out too.
char *text_printable(const char *text);

// Terminal columns of printable text.
size_t text_width(const char *text);
// How many bytes of printable text fit in `columns`.
size_t text_fit(const char *text, size_t columns);

bool text_starts(const char *text, const char *prefix);
bool text_ends(const char *text, const char *suffix);
// What follows the UTF-8 byte order mark, which some editors put at the start of a file; else `text`.
char *text_after_bom(const char *text);
// What follows the last slash.
const char *text_basename(const char *path);

// Replaces `*text`, which is allocated or NULL, with a longer string.
void text_append(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Finds the known word that a typo most likely meant: set `typed`, offer each word, read `best`.
struct nearest {
    const char *typed;
    const char *best; // NULL until a word is offered
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *word);
// Whether the best is near enough to have been meant.
bool nearest_is_close(const struct nearest *nearest);
