// The agent's table of live blocks, from outside.
#pragma once

#include "base/vec.h"
#include "trace/region_file.h"

struct table_entry {
    uint64_t key;
    struct held block;
    bool sampled; // for block_table_replace()
};

typedef VEC(struct table_entry) table_entry_list;
typedef void table_visitor(void *context, struct table_entry entry);

// Visits the entries of the tries and the shadows. With an `activity` it shows progress under that name, and
// is false if it was cancelled.
bool block_table_each(const struct region_file *region, const char *activity, table_visitor *visit,
                      void *context);
// Empties the table, gives its pages back, and enters these. No thread may be in the middle of counting.
void block_table_replace(const struct region_file *region, const table_entry_list *entries);
