// Tables as text, CSV and JSON. Whatever came from a target stays text in each.
#pragma once

#include "report/table.h"

// Neither writes the notes: they belong on standard error.
void write_text(FILE *out, const struct table *table);
void write_csv(FILE *out, const struct table *table);

// Without the header, for a file that has one.
void write_csv_rows(FILE *out, const struct table *table);
// Each writes exactly one line.
void write_json(FILE *out, const struct table *table);
void write_json_error(FILE *out, const struct table *table, const char *message);
