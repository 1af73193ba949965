// Splitting a command line into words.
#pragma once

#include "base/error.h"
#include "base/vec.h"

typedef VEC(char *) word_list;

// White space separates; single or double quotes at a word's start hold it together; a word that starts
// with # begins a comment. Call words_deinit() even on failure.
bool words_split(const char *line, word_list *words, struct error *err);
void words_deinit(word_list *words);
#define scoped_words SCOPED(words_deinit)

// Whether `word` is, in any case, one of `list`, which spaces separate and which may be NULL.
bool word_in(const char *word, const char *list);

// A new line that splits into these words again, each after a space. A NULL ends them.
char *words_join(char *const *words);
