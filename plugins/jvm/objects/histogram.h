// Counts for each class. Classes of one name, from different loaders, share a row.
#pragma once

#include "runtime/objects.h"

struct histogram {
    struct type_list *list;
    struct map rows; // by name, the row's number + 1
};

void histogram_deinit(struct histogram *histogram);
#define scoped_histogram SCOPED(histogram_deinit)

// Adds to a row, or with negative figures takes from it. A reified class goes under its Ruby name.
// The pointer holds until the next call.
struct type_stats *histogram_add(struct histogram *histogram, const char *name, int64_t count, int64_t bytes);
// Drops the rows that have no instances left. Nothing may be added afterwards.
void histogram_finish(struct histogram *histogram);

// Parses the VM's answer to `inspectheap` into rows. Modifies `text`.
bool histogram_parse(struct histogram *histogram, char *text, struct error *err);
