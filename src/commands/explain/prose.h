// The diagnosis as text, on one screen of 80 by 24.
#pragma once

#include "report/table.h"

// With `full`, it writes every finding, and cuts nothing short.
void prose_write(FILE *out, const struct table *table);
