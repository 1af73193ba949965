// What Tab offers: commands, their columns and keywords, and names that results have shown.
#pragma once

#include "report/command.h"

// Remembers the names in a row: its text, and the functions and files of its stacks, which this names.
void completion_learn(const struct table *table, size_t row);

// Appends new strings that start with `typed` and can follow `before`. False where a file's name is wanted.
bool completion_find(const char *before, const char *typed, word_list *matches);
