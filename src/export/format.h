// The choice among text, CSV and JSON.
#pragma once

#include "export/writers.h"

enum format {
    FORMAT_TEXT,
    FORMAT_CSV,
    FORMAT_JSON,
};

void write_table(FILE *out, enum format format, const struct table *table);
// How many rows to show when the user names no number.
size_t format_default_limit(enum format format);
